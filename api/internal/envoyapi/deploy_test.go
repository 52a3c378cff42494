package envoyapi_test

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	bootstrap "github.com/envoyproxy/go-control-plane/envoy/config/bootstrap/v3"
	route "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	authz "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/ext_authz/v3"
	_ "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/ratelimit/v3"
	_ "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/router/v3"
	_ "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	_ "github.com/envoyproxy/go-control-plane/envoy/extensions/upstreams/http/v3"
	"github.com/goccy/go-yaml"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/varco-limiter/varco/bucket/policy"
)

func shipped(path string) string {
	return strings.ReplaceAll(string(must(os.ReadFile("../../../"+path))), "\r\n", "\n")
}

// load holds a sample to Envoy's own types and their rules, inside every typed_config
// too, and returns its parts of one type.
func load[T proto.Message](t *testing.T, name string) (parts []T) {
	t.Helper()
	var config bootstrap.Bootstrap
	if err := protojson.Unmarshal(must(yaml.YAMLToJSON([]byte(shipped("deploy/envoy/"+name)))), &config); err != nil {
		t.Fatalf("%s: %v", name, err)
	}
	err := protorange.Range(config.ProtoReflect(), func(path protopath.Values) error {
		m, ok := path.Index(-1).Value.Interface().(protoreflect.Message)
		if !ok {
			return nil
		}
		if part, ok := m.Interface().(T); ok {
			parts = append(parts, part)
		}
		if checked, ok := m.Interface().(interface{ ValidateAll() error }); ok {
			return checked.ValidateAll()
		}
		return nil
	})
	if err != nil || len(parts) == 0 {
		t.Fatalf("%s: found %d parts: %v", name, len(parts), err)
	}
	return parts
}

func TestTheRateLimitSampleMeetsItsPolicy(t *testing.T) {
	actions := load[*route.RateLimit_Action](t, "ratelimit.yaml")
	descriptor := func(headers map[string]string) string {
		text := "site:"
		for _, action := range actions {
			switch h := action.GetRequestHeaders(); {
			case action.GetRemoteAddress() != nil:
				text += " remote_address=192.0.2.1"
			case headers[h.HeaderName] != "":
				text += fmt.Sprintf(" %s=%s", h.DescriptorKey, headers[h.HeaderName])
			case !h.SkipIfAbsent:
				t.Fatalf("Envoy asks nothing of a request without %s", h.HeaderName)
			}
		}
		return text
	}
	g := start(t, shipped("deploy/envoy/policy.yaml"))
	g.expect(descriptor(map[string]string{":method": "POST", ":path": "/login?next=/"}) + " -> OK: OK 4 of 5/MINUTE")
	for _, key := range []string{"", "k1", "k2"} {
		g.expect(descriptor(map[string]string{":method": "GET", ":path": "/api/a", "x-api-key": key}) + " -> OK: OK 99 of 100/SECOND/5")
	}
}

func TestTheExtAuthzSampleSendsWhatItsPolicyReads(t *testing.T) {
	filter := load[*authz.ExtAuthz](t, "ext_authz.yaml")[0]
	var sent []string
	for _, pattern := range filter.AllowedHeaders.Patterns {
		sent = append(sent, pattern.GetExact())
	}
	p := must(policy.Parse([]byte(shipped("deploy/envoy/policy.yaml"))))
	read := []string{"x-forwarded-for", "user-agent"}
	for _, header := range p.Identify.Headers {
		read = append(read, header.Name)
	}
	if !slices.Equal(sent, read) || filter.GetHttpService().PathPrefix != "/v1/auth/envoy" ||
		filter.GetHttpService().ServerUri.Timeout.AsDuration() <= p.ForwardAuth.MaxDelay || p.Warnings != nil {
		t.Errorf("got %v, and the warnings %v", filter, p.Warnings)
	}
}

func TestThePagesShowWhatHappens(t *testing.T) {
	blocks := func(page string) (found []string) {
		for _, block := range regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(shipped(page), -1) {
			found = append(found, block[1])
		}
		return found
	}
	guide := blocks("docs/migrating.md")
	if got := imported(guide[0]); !strings.Contains(regexp.MustCompile(`(?m)^ *#.*\n`).ReplaceAllString(got, ""), guide[1]) {
		t.Errorf("the guide shows\n%s\nand the import is\n%s", guide[1], got)
	}
	for _, source := range append(guide[1:], blocks("docs/gateways/envoy.md")...) {
		if p, err := policy.Parse([]byte(source)); err != nil || p.Warnings != nil {
			t.Errorf("%s\n%v", source, err)
		}
	}
}
