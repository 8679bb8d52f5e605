package kraft

import (
	"context"
	"crypto/tls"
	stderrors "errors"
	"strings"

	"github.com/pkg/errors"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"

	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/metaprops"
)

// ClientSecurity is how a client of Kafka encrypts and logs in. Nil means that it does not.
type ClientSecurity struct {
	TLS  *tls.Config
	SASL sasl.Mechanism
}

// ReadClientSecurity reads the properties file that Kafka's tools take as
// --command-config. It knows the same kinds of security as [ReadConfig].
func ReadClientSecurity(path string) (ClientSecurity, error) {
	settings, err := metaprops.ReadSettings(disk.OS{}, path)
	if err != nil {
		return ClientSecurity{}, err
	}
	security, err := properties(func(key string) (string, bool) {
		value, set := settings[key]
		return value, set
	}).clientSecurity()
	return security, errors.WithMessage(err, path)
}

func (p properties) clientSecurity() (s ClientSecurity, err error) {
	protocol := p.getOr("security.protocol", "PLAINTEXT")
	transport, logsIn := strings.CutPrefix(strings.ToUpper(protocol), "SASL_")
	switch transport {
	case "PLAINTEXT":
	case "SSL":
		s.TLS, err = p.tls()
	default:
		err = errors.Errorf("security.protocol is %q: want PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL", protocol)
	}
	if err == nil && logsIn {
		s.SASL, err = p.login("sasl.mechanism", p.get("sasl.jaas.config"), "sasl.jaas.config")
	}
	return s, err
}

// AskClusterID returns the ID of the cluster to which the controllers belong, and ignores
// cfg.ClusterID. It is for tools that only look. A node must take the ID from its own
// disks, or it could act on another cluster's metadata.
func AskClusterID(ctx context.Context, cfg Config) (string, error) {
	cfg.ClusterID = "unknown"
	c, err := New(cfg)
	if err != nil {
		return "", err
	}
	defer c.Close()
	type reply struct {
		id  string
		err error
	}
	replies := make(chan reply, len(cfg.Controllers))
	for _, addr := range cfg.Controllers {
		go func() {
			id, err := c.clusterIDAt(ctx, addr)
			replies <- reply{id, errors.WithMessagef(err, "controller %s", addr)}
		}()
	}
	var failures []error
	for range cfg.Controllers {
		r := <-replies
		if r.err == nil {
			return r.id, nil
		}
		failures = append(failures, r.err)
	}
	return "", stderrors.Join(failures...)
}

func (c *Client) clusterIDAt(ctx context.Context, addr string) (string, error) {
	if _, err := c.versions(ctx, c.probes, addr); err != nil {
		return "", err
	}
	const controllerEndpoints = 2
	req := kmsg.NewPtrDescribeClusterRequest()
	req.EndpointType = controllerEndpoints
	resp, err := send[*kmsg.DescribeClusterResponse](ctx, c.probes, addr, req)
	if err != nil {
		return "", err
	}
	if code := errcode.Code(resp.ErrorCode); code != errcode.None {
		return "", errors.Wrap(code, "DescribeCluster")
	}
	return resp.ClusterID, nil
}
