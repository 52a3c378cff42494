package admin

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/varco-limiter/varco/api/internal/access"
	"github.com/varco-limiter/varco/api/internal/call"
	"github.com/varco-limiter/varco/node"
)

// audit logs a change, whatever the log's level. Every method that changes something
// calls it, with the node's error and with details as slog's pairs. A subject is named
// by its hash: an attribute's value may be somebody's key.
func (s *Service) audit(ctx context.Context, action string, err error, details ...any) {
	if errors.Is(err, node.ErrNotReady) || errors.Is(err, node.ErrUnchanged) {
		return
	}
	record := slog.NewRecord(time.Now(), slog.LevelInfo, "admin change", 0)
	if err != nil {
		switch call.Describe(err).Code {
		case codes.Unavailable, codes.DeadlineExceeded, codes.Canceled, codes.Internal:
			record.Level, record.Message = slog.LevelWarn, "admin change of unknown outcome"
			details = append(details, "error", err)
		default:
			return // refused, so nothing changed
		}
	}
	record.Add("action", action)
	record.Add(details...)
	record.AddAttrs(access.CallerOf(ctx).LogAttrs()...)
	_ = s.Log.Handler().Handle(ctx, record)
}

// auditSubject logs a change to one subject under one limit.
func (s *Service) auditSubject(ctx context.Context, action string, err error, limit string, attributes map[string]string, details ...any) {
	named, refused := s.oneSubject(limit, attributes)
	if draw, unknown := s.selected(limit, named); refused == nil && unknown == nil {
		details = append([]any{"subject", draw.Subject.String()}, details...)
	}
	s.audit(ctx, action, err, append([]any{"limit", limit}, details...)...)
}

// fields are those of m that are set, under their own names.
func fields(m proto.Message, names ...protoreflect.Name) (pairs []any) {
	message := m.ProtoReflect()
	for _, name := range names {
		field := message.Descriptor().Fields().ByName(name)
		if !message.Has(field) {
			continue
		}
		value := message.Get(field).Interface()
		if inner, ok := value.(protoreflect.Message); ok {
			value = inner.Interface().(*timestamppb.Timestamp).AsTime()
		}
		pairs = append(pairs, string(name), value)
	}
	return pairs
}
