package ec2double

import (
	"fmt"
	"net/http"
	"net/url"
	"time"
)

const stsVersion = "2011-06-15"

func (s *Server) callSTS(doc *document, caller *Account, action string, form url.Values) *fault {
	// A web identity token is the credential of its call, and any one will do.
	if action != "AssumeRoleWithWebIdentity" && (caller == nil || caller.rejected) {
		return &fault{http.StatusForbidden, "InvalidClientTokenId", "The security token included in the request is invalid."}
	}
	switch action {
	case "GetCallerIdentity":
		doc.group(action+"Result", "Account", caller.Account, "Arn", "arn:aws:iam::"+caller.Account+":root", "UserId", caller.Account)
		return nil
	case "AssumeRole", "AssumeRoleWithWebIdentity":
		target := s.roles[form.Get("RoleArn")]
		if target == nil || caller != nil && caller.denied[action] {
			return &fault{http.StatusForbidden, "AccessDenied", "Not authorized to assume " + form.Get("RoleArn")}
		}
		doc.element(action+"Result", func() { s.issueKeys(doc, target) })
		return nil
	default:
		return badRequest("InvalidAction", "The double does not serve %s.", action)
	}
}

func (s *Server) issueKeys(doc *document, target *Account) {
	key := fmt.Sprintf("ASIASIMU%012d", len(s.keys))
	s.keys[key] = target
	doc.group("Credentials", "AccessKeyId", key, "SecretAccessKey", "simulated-secret-"+key, "SessionToken", "simulated-token-"+key,
		"Expiration", time.Now().Add(time.Hour).UTC().Format(time.RFC3339))
	doc.group("AssumedRoleUser", "Arn", "arn:aws:sts::"+target.Account+":assumed-role/role/session", "AssumedRoleId", key)
}
