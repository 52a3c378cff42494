package httpapi

import "github.com/varco-limiter/varco/bucket"

// headerSetter is where setHeaders writes. It must not keep the value.
type headerSetter interface{ SetCanonical(name, value []byte) }

type headerFunc func(name, value []byte)

func (f headerFunc) SetCanonical(name, value []byte) { f(name, value) }

// EachHeader gives the headers that describe d to the end user, for an application
// that answers by itself. A value lasts until each returns.
func EachHeader(d *bucket.Decision, each func(name, value []byte)) {
	setHeaders(headerFunc(each), d, make([]byte, 0, 128))
}
