package gateways

import (
	"testing"

	cors "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/cors/v3"
	manager "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	"github.com/goccy/go-yaml"
	"google.golang.org/protobuf/encoding/protojson"
)

// Envoy is not run, so its recipe is held to its types and their rules.
func TestEnvoysCORSRecipeIsValid(t *testing.T) {
	var parts manager.HttpConnectionManager
	err := protojson.Unmarshal(must(yaml.YAMLToJSON([]byte(shipped(t, "envoy/cors.yaml")))), &parts)
	if err != nil {
		t.Fatal(err)
	}
	filter, routes := parts.HttpFilters[0], parts.GetRouteConfig()
	var policy cors.CorsPolicy
	for _, err := range []error{
		filter.GetTypedConfig().UnmarshalTo(new(cors.Cors)),
		routes.VirtualHosts[0].TypedPerFilterConfig[filter.Name].UnmarshalTo(&policy),
		filter.ValidateAll(), routes.ValidateAll(), policy.ValidateAll(),
	} {
		if err != nil {
			t.Error(err)
		}
	}
}
