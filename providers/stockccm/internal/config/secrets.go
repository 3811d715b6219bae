package config

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// shortestSecret keeps words such as "true" from being masked all over the log.
const shortestSecret = 5

var (
	// secretValue finds the value of a key that sounds like a secret, in INI, YAML, JSON or a flag.
	secretValue = regexp.MustCompile(`(?i)(?:secret|password|passphrase|token|key)["']?[ \t]*[:=][ \t]*("(?:[^"\\\n]|\\.)*"|'[^\n]*'|[^\s"'][^\r\n]*)`)

	// urlPassword finds the password of a URL, such as a proxy's.
	urlPassword = regexp.MustCompile(`://[^/\s:@]*:([^/\s]+)@`)

	// opaqueText finds the lines of a private key, and a token that is a whole file.
	opaqueText = regexp.MustCompile(`(?m)(?:^[ \t]*|\\n)([A-Za-z0-9+/=_.-]{32,})[ \t\r]*(?:$|\\)`)
)

// secretsIn returns what looks like a secret in a file of a format that only the child knows.
func secretsIn(text string) []string {
	var secrets []string
	for _, pattern := range []*regexp.Regexp{secretValue, urlPassword, opaqueText} {
		for _, match := range pattern.FindAllStringSubmatch(text, -1) {
			written := strings.TrimSpace(match[1])
			unquoted, _ := strconv.Unquote(written)
			beforeComment, _, _ := strings.Cut(written, " ")
			secrets = append(secrets, strings.Trim(written, `"'`), strings.Trim(beforeComment, `"',}`))
			secrets = append(secrets, strings.Split(unquoted, "\n")...)
		}
	}
	return secrets
}

// Masker returns what replaces the secrets in a text, also where klog has quoted them.
func Masker(secrets []string) *strings.Replacer {
	var spellings []string
	for _, secret := range secrets {
		if quoted := strconv.Quote(secret); len(secret) >= shortestSecret {
			spellings = append(spellings, secret, quoted[1:len(quoted)-1])
		}
	}
	// The longest come first, so that none is masked only in part.
	slices.SortFunc(spellings, func(a, b string) int { return cmp.Or(cmp.Compare(len(b), len(a)), cmp.Compare(a, b)) })
	var pairs []string
	for _, spelling := range slices.Compact(spellings) {
		pairs = append(pairs, spelling, "[masked]")
	}
	return strings.NewReplacer(pairs...)
}
