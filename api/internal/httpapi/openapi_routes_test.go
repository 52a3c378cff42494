package httpapi

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"google.golang.org/protobuf/proto"

	"github.com/varco-limiter/varco/api/internal/access"
	"github.com/varco-limiter/varco/api/internal/admin"
	"github.com/varco-limiter/varco/api/internal/call"
	"github.com/varco-limiter/varco/api/varcov1"
)

func loadOpenAPI(t *testing.T) *openapi3.T {
	t.Helper()
	doc, err := openapi3.NewLoader().LoadFromData(openAPIDocument)
	if err == nil {
		err = doc.Validate(t.Context())
	}
	if err != nil {
		t.Fatal(err)
	}
	return doc
}

func TestOpenAPIHasEveryRouteAndNoOther(t *testing.T) {
	served := map[string]string{}
	all := newRoutes(nil, new(call.Limiter), &administration{service: new(admin.Service)}, nil)
	maps.Copy(all, monitoringRoutes(nil))
	for path, r := range all {
		if strings.HasPrefix(path, pprofPath) {
			path = pprofPath + "{path}"
		}
		served[path] = "POST"
		if r.probe {
			served[path] = "GET"
		}
	}
	described, dialects := map[string]string{}, map[dialect]bool{}
	for path, item := range loadOpenAPI(t).Paths.Map() {
		if d, _ := dialectOf([]byte(path)); d != notAuth {
			dialects[d] = true
			continue
		}
		for method := range item.Operations() {
			described[path] += method
		}
	}
	if !maps.Equal(described, served) {
		t.Errorf("openapi.json has\n%v\nand the server\n%v", described, served)
	}
	if want := map[dialect]bool{forwarded: true, nginx: true, envoy: true}; !maps.Equal(dialects, want) {
		t.Errorf("openapi.json has the dialects %v of forward-auth, want %v", dialects, want)
	}
}

// These routes take and give whatever their messages have, so a new field in a
// .proto file is a new field over HTTP.
func TestOpenAPIHasTheFieldsOfTheMessages(t *testing.T) {
	schemas := loadOpenAPI(t).Components.Schemas
	for name, message := range map[string]proto.Message{
		"Settle": new(varcov1.SettleRequest), "Extend": new(varcov1.ExtendRequest), "Amendment": new(varcov1.Amendment),
	} {
		fields := message.ProtoReflect().Descriptor().Fields()
		want := make([]string, fields.Len())
		for i := range want {
			want[i] = string(fields.Get(i).Name())
		}
		slices.Sort(want)
		if got := slices.Sorted(maps.Keys(schemas[name].Value.Properties)); !slices.Equal(got, want) {
			t.Errorf("%s has %v, and its message %v", name, got, want)
		}
	}
}

func TestEveryRouteOfAdministrationNamesItsRight(t *testing.T) {
	rs := (&administration{service: new(admin.Service)}).routes()
	for path := range rs {
		if need := rs.needOf([]byte(path)); !need.Administers() || need == access.Administer {
			t.Errorf("%s needs %+v: give its method an option (right)", path, need)
		}
	}
}
