package kraft

import (
	"cmp"
	"net"
	"strconv"
	"strings"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/heartbeat"
	"github.com/logdirs/logdirs/internal/metalog"
	"github.com/logdirs/logdirs/metaprops"
)

// ReadConfig returns the settings that a broker's server.properties gives for
// reaching its controllers. Add the ClusterID, which that file lacks.
//
// It reads the quorum's addresses, min.insync.replicas, and the controller
// listener's security: SASL with PLAIN or SCRAM, and TLS with PEM or PKCS12 stores. For
// any other security it returns an error that names the setting. Overrides and config
// providers work as in [metaprops.ReadServerConfig].
func ReadConfig(path string, overrides ...string) (Config, error) {
	server, err := metaprops.ReadServerConfig(disk.OS{}, path, overrides...)
	if err != nil {
		return Config{}, err
	}
	// Only the settings that are used have to be resolved.
	var unresolved error
	cfg, err := configOf(server, func(key string) (string, bool) {
		unresolved = cmp.Or(unresolved, server.Unresolved(key))
		return server.Get(key)
	})
	if err := cmp.Or(unresolved, err); err != nil {
		return Config{}, errors.WithMessage(err, path)
	}
	return cfg, nil
}

func configOf(server metaprops.ServerConfig, p properties) (cfg Config, err error) {
	controllers, err := server.Controllers()
	if err != nil {
		return Config{}, err
	}
	for _, c := range controllers {
		cfg.Controllers = append(cfg.Controllers, net.JoinHostPort(c.Host, strconv.Itoa(int(c.Port))))
	}
	if value, set := p(metalog.MinISRSetting); set {
		cfg.MinISR = metalog.ParseMinISR(value)
		if cfg.MinISR == 0 {
			return Config{}, errors.Errorf("%s is %q, which is not a positive number", metalog.MinISRSetting, value)
		}
	}
	name, protocol := strings.ToLower(controllers[0].Name), controllers[0].Protocol
	listener := p.within("listener.name." + name + ".")
	if protocol == heartbeat.SSL || protocol == heartbeat.SASLSSL {
		cfg.TLS, err = listener.tls()
		if err != nil {
			return Config{}, err
		}
	}
	if protocol == heartbeat.SASLPlaintext || protocol == heartbeat.SASLSSL {
		cfg.SASL, err = listener.sasl(name)
		if err != nil {
			return Config{}, err
		}
	}
	return cfg, nil
}

type properties func(key string) (string, bool)

func (p properties) get(key string) string {
	value, _ := p(key)
	return value
}

func (p properties) getOr(key, fallback string) string { return cmp.Or(p.get(key), fallback) }

// within returns the properties in which a prefixed key overrides a plain one.
func (p properties) within(prefix string) properties {
	return func(key string) (string, bool) {
		if value, ok := p(prefix + key); ok {
			return value, true
		}
		return p(key)
	}
}
