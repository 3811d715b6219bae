package moto

import (
	"context"
	"encoding/xml"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// api is one of the query APIs that load balancers involve.
type api struct{ service, version string }

func apiEC2() api     { return api{"ec2", "2016-11-15"} }
func apiClassic() api { return api{"elasticloadbalancing", "2012-06-01"} }
func apiNetwork() api { return api{"elasticloadbalancing", "2015-12-01"} }

func (a api) form(action string, pairs ...string) url.Values {
	form := url.Values{"Action": {action}, "Version": {a.version}}
	for pair := range slices.Chunk(pairs, 2) {
		form.Set(pair[0], pair[1])
	}
	return form
}

// members returns the entries of a list in a form. The pattern has a %d for the index.
func members(form url.Values, pattern string) (values []string) {
	for i := 1; form.Has(fmt.Sprintf(pattern, i)); i++ {
		values = append(values, form.Get(fmt.Sprintf(pattern, i)))
	}
	return values
}

// query makes a call without an SDK, so that the answer keeps every field.
func (a *Account) query(ctx context.Context, api api, action string, pairs ...string) (*element, error) {
	body := strings.NewReader(api.form(action, pairs...).Encode())
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, a.direct.URL(), body)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	// moto picks the service and region by the scope, and checks no signature.
	request.Header.Set("Authorization", fmt.Sprintf(
		"AWS4-HMAC-SHA256 Credential=%s/20000101/%s/%s/aws4_request, SignedHeaders=host, Signature=0", a.AccessKey, a.Region, api.service))
	answer, err := readAnswer(a.client.Do(request))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", action, err)
	}
	if !answer.ok() {
		return nil, fmt.Errorf("%s: %s: %s", action, answer.text("Code"), answer.text("Message"))
	}
	return answer.element, nil
}

// answer is a parsed response.
type answer struct {
	status int
	*element
}

func (a answer) ok() bool { return a.status == http.StatusOK }

func readAnswer(response *http.Response, err error) (answer, error) {
	if err != nil {
		return answer{}, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return answer{}, err
	}
	root := &element{}
	if err := xml.Unmarshal(body, root); err != nil {
		return refusal(http.StatusInternalServerError, "InternalFailure", fmt.Sprintf("moto answered %d: %v", response.StatusCode, err)), nil
	}
	return answer{response.StatusCode, root}, nil
}

// refusal is an error in the format of the ELB APIs.
func refusal(status int, code, message string) answer {
	return answer{status, branch("ErrorResponse", branch("Error", leaf("Code", code), leaf("Message", message)))}
}

// success is an answer in the format of the ELB APIs.
func success(action string, result ...*element) answer {
	return answer{http.StatusOK, branch(action+"Response", branch(action+"Result", result...))}
}

// element is any XML element.
type element struct {
	XMLName  xml.Name
	Text     string     `xml:",chardata"`
	Children []*element `xml:",any"`
}

func leaf(name, text string) *element { return &element{XMLName: xml.Name{Local: name}, Text: text} }

func branch(name string, children ...*element) *element {
	return &element{XMLName: xml.Name{Local: name}, Children: children}
}

func list(name string, values []string) *element {
	parent := branch(name)
	for _, value := range values {
		parent.Children = append(parent.Children, leaf("member", value))
	}
	return parent
}

// find returns the shallowest descendant of that name, or else an empty element.
func (e *element) find(name string) *element {
	for queue := slices.Clone(e.Children); len(queue) > 0; queue = queue[1:] {
		if queue[0].XMLName.Local == name {
			return queue[0]
		}
		queue = append(queue, queue[0].Children...)
	}
	return &element{}
}

func (e *element) text(name string) string { return e.find(name).Text }

// texts returns the field of that name from each entry of a list.
func (e *element) texts(name string) (values []string) {
	for _, entry := range e.Children {
		values = append(values, entry.text(name))
	}
	return values
}

func (e *element) remove(names ...string) {
	e.Children = slices.DeleteFunc(e.Children, func(child *element) bool { return slices.Contains(names, child.XMLName.Local) })
}

// set adds a child, in place of any of the same name.
func (e *element) set(child *element) {
	e.remove(child.XMLName.Local)
	e.Children = append(e.Children, child)
}
