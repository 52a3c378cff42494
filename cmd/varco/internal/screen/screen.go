// Package screen keeps a page of text up to date on a terminal, and leaves the terminal as
// it found it.
package screen

import (
	"bufio"
	"context"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"golang.org/x/term"
)

const (
	// The alternate screen, with no cursor, and no wrapping of what is wider than it counts.
	enter, leave = "\x1b[?1049h\x1b[?25l\x1b[?7l", "\x1b[?7h\x1b[?25h\x1b[?1049l"
	home         = "\x1b[H"
	clearLine    = "\x1b[2K"
	// quitKeys has Ctrl-C and Ctrl-D, which in raw mode are only keys.
	quitKeys = "qQ\x03\x04"

	// A terminal may not know its size.
	defaultWidth, defaultHeight = 80, 24
)

// A Page prints about that many lines, with nothing in them that a terminal acts on.
type Page func(w io.Writer, height int)

// IsTerminal reports whether Show can draw on f.
func IsTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) && os.Getenv("TERM") != "dumb" }

// Show draws the page that look returns, again after each interval, until ctx ends or the
// user quits. Keys and resizing are heeded while look waits.
func Show(ctx context.Context, in, out *os.File, interval time.Duration, look func(context.Context) Page) error {
	ctx, quit := context.WithCancel(ctx)
	defer quit()
	if keyboard := int(in.Fd()); term.IsTerminal(keyboard) {
		cooked, err := term.MakeRaw(keyboard)
		if err != nil {
			return err
		}
		defer func() { _ = term.Restore(keyboard, cooked) }() // It fails if the terminal has gone.
		go func() {
			awaitQuit(in)
			quit()
		}()
	}
	resized := make(chan os.Signal, 1)
	signal.Notify(resized, syscall.SIGWINCH)
	defer signal.Stop(resized)

	pages := make(chan Page)
	go poll(ctx, interval, look, pages)
	_, err := out.WriteString(enter)
	defer func() { _, _ = out.WriteString(leave) }()
	for page := Page(func(io.Writer, int) {}); err == nil; {
		select {
		case <-ctx.Done():
			return nil
		case page = <-pages:
		case <-resized:
		}
		width, height, _ := term.GetSize(int(out.Fd()))
		if width <= 0 || height <= 0 {
			width, height = defaultWidth, defaultHeight
		}
		_, err = out.WriteString(frame(page, width, height))
	}
	return err
}

func poll(ctx context.Context, interval time.Duration, look func(context.Context) Page, pages chan<- Page) {
	for tick := time.Tick(interval); ; {
		select {
		case <-ctx.Done():
			return
		case pages <- look(ctx):
		}
		select {
		case <-ctx.Done():
			return
		case <-tick:
		}
	}
}

func awaitQuit(in io.Reader) {
	for keys := bufio.NewReader(in); ; {
		if key, err := keys.ReadByte(); err != nil || strings.IndexByte(quitKeys, key) >= 0 {
			return
		}
	}
}

// frame returns what overwrites a whole screen with a page, in one write so as not to flicker.
func frame(page Page, width, height int) string {
	var text strings.Builder
	page(&text, height)
	lines := make([]string, height)
	copy(lines, strings.Split(text.String(), "\n"))
	for i, line := range lines {
		if runes := []rune(line); len(runes) > width {
			line = string(runes[:width-1]) + "…"
		}
		lines[i] = clearLine + line
	}
	return home + strings.Join(lines, "\r\n")
}
