// Package hostport reads network addresses.
package hostport

import (
	"net"
	"regexp"
	"strconv"

	"github.com/pkg/errors"
)

var hostChars = regexp.MustCompile(`^[\w.:%-]*$`)

// Split returns the parts of "host:port". The host may be empty.
func Split(addr string) (host string, port uint16, err error) {
	host, digits, err := net.SplitHostPort(addr)
	if err != nil {
		return "", 0, errors.WithStack(err)
	}
	if !hostChars.MatchString(host) {
		return "", 0, errors.Errorf("%.300q is not a host's name or address", host)
	}
	number, err := strconv.ParseUint(digits, 10, 16)
	if err != nil || number == 0 {
		return "", 0, errors.Errorf("port %.20q is not between 1 and 65535", digits)
	}
	return host, uint16(number), nil
}
