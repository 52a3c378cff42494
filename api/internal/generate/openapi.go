package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bufbuild/protocompile/linker"
	"go.yaml.in/yaml/v3"
	"google.golang.org/protobuf/reflect/protoreflect"
)

const (
	// baseFile has the routes that are not administration. Its first lines say how it is merged.
	baseFile    = "openapi.base.yaml"
	openAPIFile = "api/internal/httpapi/openapi.gen.json"
	// adminPrefix starts the paths of administration.
	adminPrefix = "/v1/admin/"
)

type object = map[string]any

// A document is the OpenAPI document while the methods of administration are being added to it.
type document struct {
	paths, schemas object
	// names has the schemas' names that differ from their messages'.
	names map[protoreflect.Name]string
	// directions has the messages met so far, and building those whose schemas are unfinished.
	directions map[protoreflect.FullName]direction
	building   map[protoreflect.FullName]bool
	routes     map[string]protoreflect.Name
	mistakes   []error
}

func writeOpenAPI(files linker.Files, protoDir, moduleDir string) error {
	base, err := os.ReadFile(filepath.Join(protoDir, baseFile))
	if err != nil {
		return err
	}
	var root object
	if err := yaml.Unmarshal(base, &root); err != nil {
		return fmt.Errorf("%s: %w", baseFile, err)
	}
	delete(root, "x-shared")
	root["x-generated"] = "From the .proto files and " + baseFile + ", by go generate. Do not edit."
	d := &document{
		paths: root["paths"].(object), schemas: root["components"].(object)["schemas"].(object),
		names: map[protoreflect.Name]string{}, routes: map[string]protoreflect.Name{},
		directions: map[protoreflect.FullName]direction{}, building: map[protoreflect.FullName]bool{},
	}
	for name, schema := range d.schemas {
		if message, ok := schema.(object)["x-message"].(string); ok {
			d.names[protoreflect.Name(message)] = name
		}
	}
	for _, file := range files {
		for i := range file.Services().Len() {
			d.addService(file.Services().Get(i))
		}
	}
	if err := errors.Join(d.mistakes...); err != nil {
		return err
	}
	text, err := json.MarshalIndent(root, "", "  ")
	if err != nil {
		return err
	}
	return write(filepath.Join(moduleDir, openAPIFile), append(text, '\n'))
}

func (d *document) refuse(at protoreflect.Descriptor, format string, args ...any) {
	d.mistakes = append(d.mistakes, fmt.Errorf("%s: %s", at.FullName(), fmt.Sprintf(format, args...)))
}

// addService adds a service of administration, which is one that gives any method an http_path.
func (d *document) addService(service protoreflect.ServiceDescriptor) {
	methods := make([]protoreflect.MethodDescriptor, service.Methods().Len())
	for i := range methods {
		methods[i] = service.Methods().Get(i)
	}
	if !slices.ContainsFunc(methods, func(m protoreflect.MethodDescriptor) bool { return option(m, "http_path") != "" }) {
		return
	}
	for _, m := range methods {
		d.addRoute(m)
	}
}

func (d *document) addRoute(m protoreflect.MethodDescriptor) {
	name, path := string(m.Name()), option(m, "http_path")
	text, commented := strings.CutPrefix(comment(m), name+" ")
	switch {
	case !strings.HasPrefix(path, adminPrefix):
		d.refuse(m, `give it { option (http_path) = "%s..."; }`, adminPrefix)
	case d.routes[path] != "":
		d.refuse(m, "%s has the path %s already", d.routes[path], path)
	case !commented:
		d.refuse(m, "give it a comment that starts with its name, which becomes the route's summary")
	case m.IsStreamingClient() && m.IsStreamingServer():
		d.refuse(m, "over HTTP a method can stream its request or its answer, but not both")
	default:
		d.routes[path] = m.Name()
		summary, _, _ := strings.Cut(strings.TrimSuffix(text, "."), ". ")
		operation := object{
			"tags":        []string{"admin"},
			"operationId": strings.ToLower(name[:1]) + name[1:],
			"summary":     strings.ToUpper(summary[:1]) + summary[1:],
			"description": comment(m),
			"x-right":     option(m, "right"),
			"responses": object{
				"200": d.answer(m), "400": ref("responses", "Invalid"), "401": ref("responses", "Unknown"), "403": ref("responses", "Forbidden"),
				"503": ref("responses", "Unavailable"), "default": ref("responses", "Error"),
			},
		}
		d.addRequest(operation, m)
		d.paths[path] = overlay(object{"post": operation}, d.paths[path])
	}
}

func (d *document) addRequest(operation object, m protoreflect.MethodDescriptor) {
	if !m.IsStreamingClient() {
		content := jsonContent(d.message(m.Input(), request))
		_, required := d.schemas[d.nameOf(m.Input())].(object)["required"]
		operation["requestBody"] = object{"required": required, "content": content}
		return
	}
	operation["requestBody"] = object{"required": true, "content": d.fileContent(m.Input())}
	parameters := []object{}
	for _, field := range fieldsOf(m.Input()) {
		if field.Name() != "data" {
			parameters = append(parameters, object{"name": field.Name(), "in": "query", "schema": d.field(field, request)})
		}
	}
	operation["parameters"] = parameters
}

func (d *document) answer(m protoreflect.MethodDescriptor) object {
	if m.IsStreamingServer() {
		return object{"description": "The file. If the node fails part way, it breaks the connection off.", "content": d.fileContent(m.Output())}
	}
	return object{"description": cmp.Or(comment(m.Output()), "The answer."), "content": jsonContent(d.message(m.Output(), answer))}
}

func (d *document) fileContent(piece protoreflect.MessageDescriptor) object {
	if data := piece.Fields().ByName("data"); data == nil || data.Kind() != protoreflect.BytesKind {
		d.refuse(piece, "over HTTP a stream is a file, so its message needs a field `bytes data`")
	}
	return object{"application/octet-stream": object{"schema": object{"type": "string", "format": "binary"}}}
}

func jsonContent(schema object) object { return object{"application/json": object{"schema": schema}} }

func ref(section, name string) object { return object{"$ref": "#/components/" + section + "/" + name} }

// option returns a method's option as text, or "" if it is not set.
func option(m protoreflect.MethodDescriptor, name protoreflect.FullName) (text string) {
	for field, value := range m.Options().ProtoReflect().Range {
		if field.FullName() == "varco.v1."+name {
			text = value.String()
		}
	}
	return text
}

// comment returns the comment above a definition, as one line.
func comment(d protoreflect.Descriptor) string {
	return strings.Join(strings.Fields(d.ParentFile().SourceLocations().ByDescriptor(d).LeadingComments), " ")
}

// overlay lays over on under, member by member where both are objects. A reference stands alone.
func overlay(under, over any) any {
	below, merges := under.(object)
	above, isObject := over.(object)
	switch {
	case over == nil:
		return under
	case !merges || !isObject || above["$ref"] != nil:
		return over
	}
	for name, value := range above {
		below[name] = overlay(below[name], value)
	}
	return below
}
