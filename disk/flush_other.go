//go:build !linux

package disk

func openFlusher(string) Flusher { return nil }
