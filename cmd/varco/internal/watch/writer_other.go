//go:build !linux

package watch

func hasWriter(string) bool { return false }
