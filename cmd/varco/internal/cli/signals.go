package cli

import (
	"context"
	"os"
	"os/signal"
	"time"
)

// echoWithin is how soon after an interrupt another is taken for the same one.
const echoWithin = time.Second

// untilSignal ends a context on the first signal. After that only Ctrl-C, pressed again,
// ends the process. Other repeats are ignored, because one signal often arrives twice: from a
// wrapper script, and through the process group. A supervisor that cannot wait sends SIGKILL.
func untilSignal(ctx context.Context, signals ...os.Signal) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	received := make(chan os.Signal, 1)
	signal.Notify(received, signals...)
	go func() {
		select {
		case <-received:
			cancel()
			time.AfterFunc(echoWithin, func() { signal.Reset(os.Interrupt) })
		case <-ctx.Done():
			signal.Stop(received)
		}
	}()
	return ctx, cancel
}
