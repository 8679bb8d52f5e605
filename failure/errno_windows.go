package failure

import (
	"syscall"

	"golang.org/x/sys/windows"
)

func platformFatal() []error {
	return []error{
		windows.ERROR_IO_DEVICE, windows.ERROR_CRC, windows.ERROR_NOT_READY, windows.ERROR_WRITE_PROTECT,
		windows.ERROR_DEVICE_NOT_CONNECTED, windows.ERROR_DISK_CORRUPT,
	}
}

func platformNoSpace() []error {
	return []error{windows.ERROR_DISK_FULL, windows.ERROR_HANDLE_DISK_FULL, windows.ERROR_DISK_QUOTA_EXCEEDED}
}

func platformMedium() []syscall.Errno { return nil }
