package state

import (
	"bytes"
	"errors"
	"reflect"
	"slices"
	"testing"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/usage"
)

func TestEveryViewFieldBelongsToOneFeature(t *testing.T) {
	var owned, fields []string
	for _, f := range features {
		owned = slices.Concat(owned, f.saved, f.local)
	}
	for field := range reflect.TypeFor[View]().Fields() {
		fields = append(fields, field.Name)
	}
	slices.Sort(owned)
	slices.Sort(fields)
	if !slices.Equal(owned, fields) {
		t.Errorf("the features own\n%v, and a View has\n%v", owned, fields)
	}
}

func TestEveryCommandBelongsToOneFeature(t *testing.T) {
	for field := range reflect.TypeFor[Command]().Fields() {
		var c Command
		reflect.ValueOf(&c).Elem().FieldByIndex(field.Index).Set(reflect.New(field.Type.Elem()))
		owners := 0
		for _, f := range features {
			if f.apply == nil {
				continue
			}
			m := NewMachine()
			_, err := f.apply(m, m.View().draft(1, 1), &c)
			if !errors.Is(err, errNotMine) {
				owners++
			}
		}
		if owners != 1 {
			t.Errorf("%d features apply %s", owners, field.Name)
		}
	}
}

func TestEveryViewFieldSurvivesASnapshot(t *testing.T) {
	m, loaded := filledMachine(t), NewMachine()
	s, err := m.Snapshot()
	must(t, err)
	must(t, loaded.Restore(bytes.NewReader(encode(t, s))))
	for field := range reflect.TypeFor[View]().Fields() {
		got, want := fieldOf(t, loaded.View(), field.Name), fieldOf(t, m.View(), field.Name)
		if !reflect.DeepEqual(got, want) || reflect.DeepEqual(want, fieldOf(t, NewMachine().View(), field.Name)) {
			t.Errorf("%s was %+v, and came back as %+v", field.Name, want, got)
		}
	}
}

func TestARestoreTakesTheSavedFieldsAndLeavesTheLocalOnes(t *testing.T) {
	source, m := filledMachine(t), NewMachine()
	// A Backup would leave some local fields out, and so hide a restore that took them.
	s, err := source.Snapshot()
	must(t, err)
	apply(t, m, Command{Found: &Founding{Region: source.View().Region, Cluster: "another"}})
	apply(t, m, Command{Raise: &Raise{To: NewestLevel}})
	apply(t, m, Command{Upload: &Upload{ID: "u", Data: encode(t, s), Last: true}})
	apply(t, m, Command{Restore: &Restore{ID: "u"}})
	for _, f := range features {
		for _, name := range slices.Concat(f.saved, f.local) {
			got, want := fieldOf(t, m.View(), name), fieldOf(t, source.View(), name)
			if reflect.DeepEqual(got, want) != slices.Contains(f.saved, name) {
				t.Errorf("%s is %+v in the file, and %+v once restored", name, want, got)
			}
		}
	}
}

// filledMachine has a view with something in every field, including any that is added later.
func filledMachine(t *testing.T) *Machine {
	m := NewMachine()
	apply(t, m, Command{Policy: &SetPolicy{Source: []byte(`limits: [{name: l, rate: 100/s, adaptive: {min: 50/s, max: 200/s}}]`)}})
	limit := m.View().Policies.Current.Limits[0].ID
	apply(t, m, Command{Override: OverrideOf(bucket.Key{Limit: limit}, &bucket.Override{Note: "kept"})})
	// A later first revision loses to the one in force, and is kept as missed.
	apply(t, m, Command{Adopt: &Adopt{Revisions: []Revision{{Stamp: Stamp{Number: 1, At: bucket.Never}}}}})

	v := m.View()
	policies, tuned := v.Policies, v.Tuned
	v.Policies, v.Tuned = nil, nil
	fill(reflect.ValueOf(v).Elem(), limit)
	// These must make sense, or a restore would rightly change them.
	v.Policies, v.Tuned, v.Homed[limit].From = policies, tuned, ""
	v.Meters[limit].Zones, v.Meters[limit].Ended = []usage.Zone{{Name: "UTC"}}, bucket.Never
	v.Meters[limit].Grace = usage.Grace{Keep: bucket.Day, Until: bucket.Never}
	return m
}

// fill sets all that is exported in a value to 1, "x" or true. A map or a list gets one element.
func fill(v reflect.Value, limit bucket.LimitID) {
	switch kind := v.Kind(); {
	case !v.CanSet(), v.Type() == reflect.TypeFor[*Policies]():
	case v.Type() == reflect.TypeOf(limit):
		v.SetUint(uint64(limit))
	case kind == reflect.String:
		v.SetString("x")
	case kind == reflect.Bool:
		v.SetBool(true)
	case kind == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(v.Elem(), limit)
	case kind == reflect.Struct:
		for _, field := range v.Fields() {
			fill(field, limit)
		}
	case kind == reflect.Array:
		fill(v.Index(0), limit)
	case kind == reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fill(v.Index(0), limit)
	case kind == reflect.Map:
		key, element := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
		fill(key, limit)
		fill(element, limit)
		v.Set(reflect.MakeMap(v.Type()))
		v.SetMapIndex(key, element)
	default:
		v.Set(reflect.ValueOf(1).Convert(v.Type()))
	}
}

// fieldOf returns what a field means, for reflect.DeepEqual.
func fieldOf(t *testing.T, v *View, name string) any {
	switch name {
	case "Policies":
		return []any{v.Policies.Number, v.Policies.History, v.Policies.Missed, len(v.Policies.known())}
	case "overrides":
		return v.overrides.of
	}
	field := reflect.ValueOf(v).Elem().FieldByName(name)
	if !field.CanInterface() {
		t.Fatalf("%s is private: give it a value in filledMachine, and a case here", name)
	}
	return field.Interface()
}

func apply(t *testing.T, m *Machine, c Command) {
	t.Helper()
	result, err := m.Apply(m.Applied()+1, c.Proposal().Entry(1000))
	must(t, err)
	if result.Refusal != "" && c.Adopt == nil {
		t.Fatalf("refused as %s", result.Refusal)
	}
}

func encode(t *testing.T, s *Snapshot) []byte {
	var file bytes.Buffer
	must(t, s.Write(&file))
	return file.Bytes()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
