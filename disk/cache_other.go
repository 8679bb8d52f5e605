//go:build !linux

package disk

func dropCache(File) error { return nil }
