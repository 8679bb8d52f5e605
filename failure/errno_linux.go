package failure

import "syscall"

// Linux filesystems report corruption as EUCLEAN and a bad checksum as EBADMSG.
func platformFatal() []error { return []error{syscall.EUCLEAN, syscall.EBADMSG, syscall.ENOMEDIUM} }

func platformNoSpace() []error { return nil }

func platformMedium() []syscall.Errno {
	return []syscall.Errno{syscall.ENODATA, syscall.EREMOTEIO, syscall.ENOLINK, syscall.EILSEQ, syscall.ETIMEDOUT}
}
