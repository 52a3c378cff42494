package policy

import _ "embed" // for the schema

//go:embed policy.schema.json
var schema string

// Schema returns the JSON Schema of a policy, for editors. It knows the keys and
// the shapes of their values; only Parse can tell whether they make sense together.
func Schema() []byte { return []byte(schema) }
