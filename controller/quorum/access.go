package quorum

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"slices"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/controller"
	"github.com/logdirs/logdirs/errcode"
)

// A certificate says what its holder may do by the organizational units (OU) of its
// subject. It may have several. Any of them lets it read the metadata.
const (
	// MemberUnit may speak raft, and serve clients.
	MemberUnit = "logdirs-member"
	// NodeUnit may make the calls of any broker. Prefer [NodeUnitFor].
	NodeUnit = "logdirs-node"
	// OperatorUnit may change topics and members, hold elections and unregister brokers.
	OperatorUnit = "logdirs-operator"
)

// NodeUnitFor returns the unit that may make the calls of one broker only. A
// certificate that has such units is held to them, even if it has [NodeUnit] too.
func NodeUnitFor(broker int32) string { return fmt.Sprintf("%s-%d", NodeUnit, broker) }

// holder is the other end of a connection. It has no certificate on loopback without
// TLS, or behind a host's server that checks credentials in its own way. It may then
// do everything.
type holder struct{ certificate *x509.Certificate }

func holderOf(state *tls.ConnectionState) holder {
	if state == nil || len(state.PeerCertificates) == 0 {
		return holder{}
	}
	return holder{state.PeerCertificates[0]}
}

func callerOf(r *http.Request) holder { return holderOf(r.TLS) }

func (h holder) has(unit string) bool {
	return h.certificate == nil || slices.Contains(h.certificate.Subject.OrganizationalUnit, unit)
}

func (h holder) namesABroker() bool {
	return h.certificate != nil && slices.ContainsFunc(h.certificate.Subject.OrganizationalUnit, func(unit string) bool {
		_, err := fmt.Sscanf(unit, NodeUnit+"-%d", new(int32))
		return err == nil
	})
}

func (h holder) lacks(unit, action string) error {
	return errors.WithMessagef(errcode.ClusterAuthorizationFailed,
		"the certificate of %.300q may not %s: its subject lacks OU=%s", h.certificate.Subject.String(), action, unit)
}

func (h holder) need(unit, action string) error {
	if h.has(unit) {
		return nil
	}
	return h.lacks(unit, action)
}

func (h holder) mayRead() error {
	if h.has(MemberUnit) || h.has(NodeUnit) || h.has(OperatorUnit) || h.namesABroker() {
		return nil
	}
	return h.lacks(OperatorUnit+", OU="+NodeUnit+"-ID or OU="+MemberUnit, "use this controller")
}

// mayCall judges every field of a request, and takes any that is not a broker's call
// for an operator's.
func (h holder) mayCall(req controller.Request) error {
	var brokers []int32
	if req.Register != nil {
		brokers = append(brokers, req.Register.BrokerID)
	}
	if req.Heartbeat != nil {
		brokers = append(brokers, req.Heartbeat.BrokerID)
	}
	if req.Assign != nil {
		brokers = append(brokers, req.Assign.BrokerID)
	}
	if req.AlterPartition != nil {
		brokers = append(brokers, req.AlterPartition.BrokerID)
	}
	for _, id := range brokers {
		if !h.has(NodeUnitFor(id)) && (!h.has(NodeUnit) || h.namesABroker()) {
			return h.lacks(NodeUnitFor(id), fmt.Sprint("speak for broker ", id))
		}
	}
	req.Register, req.Heartbeat, req.Assign, req.AlterPartition = nil, nil, nil, nil
	if req == (controller.Request{}) {
		return nil
	}
	return h.need(OperatorUnit, "make an operator's call")
}

// checkOwnCertificates finds at the start what the other members would refuse.
func checkOwnCertificates(config *tls.Config) error {
	for _, own := range config.Certificates {
		if len(own.Certificate) == 0 {
			return errors.New("Config.TLS has an empty certificate")
		}
		leaf, err := x509.ParseCertificate(own.Certificate[0])
		if err == nil {
			err = holder{leaf}.need(MemberUnit, "be a member's")
		}
		if err != nil {
			return errors.WithMessage(err, "Config.TLS")
		}
	}
	return nil
}
