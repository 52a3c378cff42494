// Generate compiles the .proto files, runs the plugins that go.mod pins, and writes the OpenAPI
// document. It does protoc's job, so that regenerating needs only Go.
//
// Usage: generate PROTO_DIR MODULE_DIR
package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/bufbuild/protocompile"
	"github.com/bufbuild/protocompile/linker"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/pluginpb"
)

const module = "module=github.com/varco-limiter/varco"

var plugins = []struct{ tool, parameter string }{
	{"protoc-gen-go", module},
	{"protoc-gen-go-grpc", module},
	{"protoc-gen-go-vtproto", module + ",features=marshal+unmarshal+size"},
}

func main() {
	log.SetFlags(0)
	if len(os.Args) != 3 {
		log.Fatal("usage: generate PROTO_DIR MODULE_DIR")
	}
	files, err := compile(os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	if err := writeOpenAPI(files, os.Args[1], os.Args[2]); err != nil {
		log.Fatal(err)
	}
	request := requestFor(files)
	for _, p := range plugins {
		request.Parameter = &p.parameter
		if err := generate(p.tool, request, os.Args[2]); err != nil {
			log.Fatalf("%s: %v", p.tool, err)
		}
	}
}

func compile(dir string) (linker.Files, error) {
	names, err := fs.Glob(os.DirFS(dir), "varco/*/*.proto")
	if err != nil {
		return nil, err
	}
	compiler := protocompile.Compiler{
		Resolver:       protocompile.WithStandardImports(&protocompile.SourceResolver{ImportPaths: []string{dir}}),
		SourceInfoMode: protocompile.SourceInfoStandard,
	}
	return compiler.Compile(context.Background(), names...)
}

func requestFor(files linker.Files) *pluginpb.CodeGeneratorRequest {
	// A plugin wants each file once, after those that it imports.
	request := new(pluginpb.CodeGeneratorRequest)
	seen := map[string]bool{}
	var add func(protoreflect.FileDescriptor)
	add = func(file protoreflect.FileDescriptor) {
		if seen[file.Path()] {
			return
		}
		seen[file.Path()] = true
		for i := range file.Imports().Len() {
			add(file.Imports().Get(i).FileDescriptor)
		}
		request.ProtoFile = append(request.ProtoFile, protodesc.ToFileDescriptorProto(file))
	}
	for _, file := range files {
		request.FileToGenerate = append(request.FileToGenerate, file.Path())
		add(file)
	}
	return request
}

func generate(tool string, request *pluginpb.CodeGeneratorRequest, dir string) error {
	in, err := proto.Marshal(request)
	if err != nil {
		return err
	}
	cmd := exec.Command("go", "tool", tool)
	cmd.Stdin, cmd.Stderr = bytes.NewReader(in), os.Stderr
	out, err := cmd.Output()
	if err != nil {
		return err
	}
	var response pluginpb.CodeGeneratorResponse
	if err := proto.Unmarshal(out, &response); err != nil {
		return fmt.Errorf("reading its answer: %w", err)
	}
	if response.Error != nil {
		return errors.New(response.GetError())
	}
	for _, file := range response.File {
		if err := write(filepath.Join(dir, file.GetName()), []byte(file.GetContent())); err != nil {
			return err
		}
	}
	return nil
}

func write(path string, content []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, content, 0o644)
}
