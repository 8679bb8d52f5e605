package metaprops

import (
	"context"
	"net/netip"
	"slices"
	"strings"
	"time"
)

// lookupTimeout bounds all the lookups for one name.
const lookupTimeout = 10 * time.Second

// resolver is the part of net.Resolver that canonicalName uses.
type resolver interface {
	LookupNetIP(ctx context.Context, network, host string) ([]netip.Addr, error)
	LookupAddr(ctx context.Context, addr string) ([]string, error)
}

// canonicalName returns what Kafka advertises for a machine, by Java's rule. It takes the first
// address of the machine's name, with IPv4 before IPv6. The answer is that address's own name if
// it leads back to the address, and otherwise the address itself.
//
// A name without an address is returned as it is. Kafka refuses to start then.
func canonicalName(r resolver, name string) string {
	ctx, cancel := context.WithTimeout(context.Background(), lookupTimeout)
	defer cancel()
	addresses := func(host string) []netip.Addr {
		found, _ := r.LookupNetIP(ctx, "ip", host) // A failure gives no address.
		for i := range found {
			found[i] = found[i].Unmap()
		}
		return found
	}
	own := addresses(name)
	if len(own) == 0 {
		return name
	}
	addr := own[max(0, slices.IndexFunc(own, netip.Addr.Is4))]
	names, _ := r.LookupAddr(ctx, addr.String()) // A failure gives no name.
	if len(names) > 0 {
		if canonical := strings.TrimSuffix(names[0], "."); slices.Contains(addresses(canonical), addr) {
			return canonical
		}
	}
	return addr.String()
}
