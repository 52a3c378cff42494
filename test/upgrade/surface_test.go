package upgrade

import (
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	reflection "google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/varco-limiter/varco/test/internal/proc"
)

// Whatever a user could name in the release must still be there. Each binary lists its own,
// so there is no list to keep. The Go API is apidiff's, in .ci/compatible.
func TestNothingReleasedIsGone(t *testing.T) {
	t.Parallel()
	oldBinary := releasedBinary(t)
	c := proc.NewCluster(t, policyOf(0))
	c.Binary = oldBinary
	c.Found("a")
	oldNode, newNode, newBinary := c.Node("a"), proc.StartNode(t, policyOf(0)), proc.Binary(t)

	for _, surface := range []struct {
		// sample shows that the listing works.
		sample   string
		old, new []string
	}{
		{"varco policy apply --force", commands(t, oldBinary), commands(t, newBinary)},
		{"/properties/limits", policyKeys(t, oldBinary), policyKeys(t, newBinary)},
		{"/paths//v1/charge/post", openAPI(t, oldNode), openAPI(t, newNode)},
		{"varco_checks_total counter", metrics(t, oldNode), metrics(t, newNode)},
		{"ChargeRequest.cost = 2 LABEL_OPTIONAL TYPE_INT64", protobuf(t, oldNode), protobuf(t, newNode)},
	} {
		if !slices.Contains(surface.old, surface.sample) {
			t.Errorf("%q is not among the release's %q", surface.sample, surface.old)
		}
		for _, name := range surface.old {
			if !slices.Contains(surface.new, name) {
				t.Errorf("the release has %s, and this tree does not", name)
			}
		}
	}
}

var (
	commandLine = regexp.MustCompile(`(?m)^  ([a-z]+)  +[A-Z]`)
	flagLine    = regexp.MustCompile(`(?m)^ +(?:(-\w), )?(--[\w-]+)`)
	metricLine  = regexp.MustCompile(`(?m)^# TYPE (varco_.*)$`)
)

// commands lists a command, its flags and all that is under it, as their help has them.
func commands(t *testing.T, binary string, path ...string) []string {
	t.Helper()
	name := strings.Join(append([]string{"varco"}, path...), " ")
	all, help := []string{name}, output(t, binary, slices.Concat(path, []string{"--help"})...)
	_, flags, _ := strings.Cut(help, "\nFlags:\n")
	for _, found := range flagLine.FindAllStringSubmatch(flags, -1) {
		all = append(all, strings.TrimSpace(name+" "+found[1]), name+" "+found[2])
	}
	if strings.Contains(help, name+" COMMAND\n") {
		for _, found := range commandLine.FindAllStringSubmatch(help, -1) {
			all = append(all, commands(t, binary, slices.Concat(path, found[1:])...)...)
		}
	}
	return all
}

func policyKeys(t *testing.T, binary string) []string {
	t.Helper()
	return namesIn(t, output(t, binary, "policy", "schema"))
}

func openAPI(t *testing.T, n *proc.Node) []string {
	t.Helper()
	_, document := fetch(t, n, http.MethodGet, "/openapi.json", "")
	return namesIn(t, document)
}

var namesSomething = regexp.MustCompile(`/properties/[^/]+$|^/paths/.*/(get|post)$`)

// namesIn lists the fields and routes that a JSON Schema or an OpenAPI document describes.
func namesIn(t *testing.T, document string) (names []string) {
	t.Helper()
	var walk func(path string, value any)
	walk = func(path string, value any) {
		switch value := value.(type) {
		case []any:
			for _, element := range value {
				walk(path, element)
			}
		case map[string]any:
			for key, member := range value {
				if namesSomething.MatchString(path + "/" + key) {
					names = append(names, path+"/"+key)
				}
				walk(path+"/"+key, member)
			}
		}
	}
	var root any
	noError(t, json.Unmarshal([]byte(document), &root))
	walk("", root)
	return names
}

// metrics lists those that a node has after one check.
func metrics(t *testing.T, n *proc.Node) (names []string) {
	t.Helper()
	wantPasses(t, 1, 1, map[string]string{"dial": "d"}, n)
	_, page := fetch(t, n, http.MethodGet, "/metrics", "")
	for _, found := range metricLine.FindAllStringSubmatch(page, -1) {
		names = append(names, found[1])
	}
	return names
}

// protobuf lists a node's RPCs, and each field with its number and type. Those are in struct
// tags, which apidiff does not compare.
func protobuf(t *testing.T, n *proc.Node) (all []string) {
	t.Helper()
	for _, service := range []string{"varco.v1.Limiter", "varco.v1.Admin"} {
		file := fileOf(t, n, service)
		for _, m := range file.Service[0].Method {
			all = append(all, fmt.Sprintf("%s.%s(%s) %s, streaming %v and %v",
				service, m.GetName(), m.GetInputType(), m.GetOutputType(), m.GetClientStreaming(), m.GetServerStreaming()))
		}
		all = append(all, fields("", file.MessageType)...)
	}
	return all
}

func fields(within string, messages []*descriptorpb.DescriptorProto) (all []string) {
	for _, m := range messages {
		prefix := within + m.GetName() + "."
		for _, f := range m.Field {
			all = append(all, strings.TrimSpace(fmt.Sprintf("%s%s = %d %v %v %s", prefix, f.GetName(), f.GetNumber(), f.GetLabel(), f.GetType(), f.GetTypeName())))
		}
		all = append(all, fields(prefix, m.NestedType)...)
	}
	return all
}

// fileOf asks a node for the definitions of a service.
func fileOf(t *testing.T, n *proc.Node, service string) *descriptorpb.FileDescriptorProto {
	t.Helper()
	stream, err := reflection.NewServerReflectionClient(n.Conn).ServerReflectionInfo(t.Context())
	noError(t, err)
	noError(t, stream.Send(&reflection.ServerReflectionRequest{
		MessageRequest: &reflection.ServerReflectionRequest_FileContainingSymbol{FileContainingSymbol: service},
	}))
	answer, err := stream.Recv()
	noError(t, err)
	files := answer.GetFileDescriptorResponse().GetFileDescriptorProto()
	if len(files) == 0 {
		t.Fatalf("%s does not describe %s: %v", n.Name, service, answer)
	}
	file := new(descriptorpb.FileDescriptorProto)
	noError(t, proto.Unmarshal(files[0], file))
	return file
}
