package config

import (
	"fmt"
	"strings"
	"testing"
)

func TestSecretsAreMaskedAsTheChildWouldPrintThem(t *testing.T) {
	const keyLine = "MIIEowIBAAKCAQEAx4fM2vOq7s3cretQ9y1T0pZk8wLr5uJdNc6aBhVtGiYmE"
	for file, secret := range map[string]string{
		`{"tenantId":"public","aadClientSecret":"a\"s3cret","location":"public"}`:     `a"s3cret`,
		"[Global]\npassword = s3cret word ; a comment\nregion = public\n":             "s3cret",
		"[default]\r\naws_secret_access_key=s3cret/+\r\n":                             "s3cret/+",
		"auth:\n  passphrase: 's3cret: #1'\n  user: public\n":                         "s3cret: #1",
		"auth:\n  key: |\n    -----BEGIN RSA PRIVATE KEY-----\n    " + keyLine + "\n": keyLine,
		`{"private_key": "-----BEGIN PRIVATE KEY-----\n` + keyLine + `\n-----END"}`:   keyLine,
		"HTTPS_PROXY=http://public:s3cret@proxy.example.com":                          "s3cret",
		"--token=s3cret\n--cluster-name=public":                                       "s3cret",
	} {
		got := Masker(secretsIn(file)).Replace(fmt.Sprintf("public: %s and %[1]q", secret))
		if strings.Contains(got, "s3cret") || !strings.HasPrefix(got, "public: ") {
			t.Errorf("%s: got %s", file, got)
		}
	}
}
