// Package varcov1 is Varco's gRPC API: the messages, clients and service
// descriptions generated from api/proto. It depends on gRPC and protobuf alone.
//
// After editing anything in api/proto, regenerate this package and the OpenAPI document:
//
//	go generate ./api/varcov1
package varcov1

//go:generate go -C ../internal/generate run . ../../proto ../../..
