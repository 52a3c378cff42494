package state

import (
	"errors"
	"reflect"
)

// A feature is one part of a region's state, with the commands that change it and its section of
// a snapshot. Each is described in a file of its own. Any of its functions may be nil.
//
// To add one, give it fields in View and Command, and a row in the table below. A View field with
// a JSON name is in every snapshot by itself; any other needs save and load. New state also needs
// a feature level: see level.go.
type feature struct {
	// saved and local name the View fields that it owns. When an operator restores a backup, the
	// saved ones come from the file. The local ones stay, since they describe the running cluster.
	saved, local []string

	// apply runs one of its commands on a draft of the next view, or returns errNotMine.
	apply func(m *Machine, v *View, c *Command) (Refusal, error)
	// needs returns the level that one of its commands needs, or why that cannot be read.
	needs func(c *Command) (Level, error)
	// afterCommand follows every command, of any feature.
	afterCommand func(m *Machine, v, before *View)

	// save adds to a snapshot's head what its View leaves out. load reads that back into the
	// View, and checks it.
	save func(head *snapshotHead)
	load func(head *snapshotHead) error
	// afterRestore fits the fields of a backup to the cluster, whose view until then was before.
	afterRestore func(v, before *View)
}

// features is in the order of loading: each may use those before it.
var features []*feature

// The table cannot be a plain initializer, because restoreFeature refers back to it.
func init() {
	features = []*feature{
		&auditFeature, &identityFeature, &membersFeature, &ownershipFeature, &policyFeature, &levelFeature,
		&overridesFeature, &custodyFeature, &regionsFeature, &adaptiveFeature, &tokensFeature, &usageFeature, &warningsFeature, &restoreFeature,
	}
}

var errNotMine = errors.New("the command is another feature's")

// command applies c to a draft, and then lets every feature follow up.
func (m *Machine) command(v *View, c *Command) (Refusal, error) {
	m.expireUpload(v.At)
	for _, owner := range features {
		if owner.apply == nil {
			continue
		}
		refusal, err := owner.apply(m, v, c)
		if errors.Is(err, errNotMine) {
			continue
		}
		for _, f := range features {
			if err == nil && f.afterCommand != nil {
				f.afterCommand(m, v, m.View())
			}
		}
		if refusal == "" && err == nil {
			m.audit(v, m.View(), c)
		}
		return refusal, err
	}
	return "", ErrNewerFormat
}

// replaceWith makes a draft a backup's view, except for every feature's local fields.
func (v *View) replaceWith(backup *View) {
	before := *v
	*v = *backup
	to, from := reflect.ValueOf(v).Elem(), reflect.ValueOf(before)
	for _, f := range features {
		for _, name := range f.local {
			to.FieldByName(name).Set(from.FieldByName(name))
		}
	}
	for _, f := range features {
		if f.afterRestore != nil {
			f.afterRestore(v, &before)
		}
	}
}
