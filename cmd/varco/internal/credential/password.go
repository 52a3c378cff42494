package credential

import (
	"fmt"
	"strings"
)

// ReadPassword returns a file's text without its line end. Spaces are part of a password.
func ReadPassword(path string) (string, error) {
	content, err := read(path)
	password := strings.TrimRight(strings.TrimPrefix(string(content), "\uFEFF"), "\r\n")
	if err == nil && password == "" {
		err = fmt.Errorf("%s is empty", path)
	}
	return password, err
}
