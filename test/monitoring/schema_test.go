package monitoring_test

import (
	"errors"
	"testing"

	"github.com/grafana/grafana-foundation-sdk/go/cog"
	grafana "github.com/grafana/grafana-foundation-sdk/go/dashboard"
	promql "github.com/grafana/grafana-foundation-sdk/go/prometheus"
	"github.com/grafana/grafana-foundation-sdk/go/stat"
	"github.com/grafana/grafana-foundation-sdk/go/timeseries"
)

// Grafana is not run here. It ignores a key that it does not know, where the types that its makers
// generate from its schema refuse one.
func TestTheDashboardFitsGrafanasSchema(t *testing.T) {
	known := cog.NewRuntime()
	known.RegisterPanelcfgVariant(stat.VariantConfig())
	known.RegisterPanelcfgVariant(timeseries.VariantConfig())
	known.RegisterDataqueryVariant(promql.VariantConfig())

	var d grafana.Dashboard //nolint:staticcheck // The newer format is not one that every Grafana in use can import.
	err := d.UnmarshalJSONStrict([]byte(read(t, "deploy/grafana/dashboards/varco.json")))
	fits(t, "the dashboard", err)
	fits(t, "the dashboard", d.Validate())
	for _, p := range readDashboard(t).Panels {
		if _, ok := known.ConfigForPanelcfgVariant(p.Type); !ok && p.Type != "row" {
			t.Errorf("the options of %q go unchecked: register the type %s", p.Title, p.Type)
		}
		// Of this, a dashboard reads strictly only the part that is the panel type's own.
		fits(t, p.Title, new(grafana.FieldConfigSource).UnmarshalJSONStrict(p.FieldConfig))
	}
}

// fits allows for types that report success as an empty list of errors.
func fits(t *testing.T, what string, err error) {
	t.Helper()
	if list, ok := errors.AsType[cog.BuildErrors](err); err != nil && (!ok || len(list) > 0) {
		t.Errorf("%s: %v", what, err)
	}
}
