package live

import (
	"cmp"
	"context"
	"encoding/json"
	stderrors "errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/pkg/errors"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/logdirs/logdirs/disk"
)

// throttleSetting limits all of a broker's moves between its directories together.
const throttleSetting = "replica.alter.log.dirs.io.max.bytes.per.second"

// throttleRecord is on this machine's disk for as long as the broker may have a throttle of ours.
type throttleRecord struct {
	Version int `json:"version"`
	// Ours is the value that was set, and Before the one that it replaced, or empty if there was none.
	Ours   string `json:"ours"`
	Before string `json:"before"`
}

// Throttled runs work with the broker's moves limited to rate bytes a second, and then
// puts the setting back as it was, even if ctx has ended. A rate of 0 sets nothing.
//
// The old value is first recorded in stateDir. So if this program is killed, the next
// call for that broker puts it back, whatever its own rate.
func (b KafkaBroker) Throttled(ctx context.Context, rate int64, stateDir string, work func() error) error {
	file := filepath.Join(stateDir, fmt.Sprintf("throttle-%s-%d.json", url.PathEscape(b.clusterID), b.id))
	if _, err := os.Stat(file); rate == 0 && err != nil {
		return work()
	}
	if err := os.MkdirAll(stateDir, 0o700); err != nil {
		return errors.Wrap(err, "cannot record the broker's throttle; set XDG_STATE_HOME to a folder that is writable")
	}
	lock, err := disk.OS{}.Lock(file + ".lock")
	switch busy := errors.Is(err, disk.ErrLocked); {
	case busy && rate == 0:
		return work()
	case busy:
		return errors.Errorf("another logdirs is throttling broker %d: wait for it, or leave out --throttle to share its limit", b.id)
	case err != nil:
		return errors.WithStack(err)
	}
	defer lock.Close()

	if err := b.putBack(ctx, file); err != nil {
		return err
	}
	if rate > 0 {
		err = b.throttle(ctx, strconv.FormatInt(rate, 10), file)
	}
	if err == nil {
		err = work()
	}
	return stderrors.Join(err, b.putBack(context.WithoutCancel(ctx), file))
}

func (b KafkaBroker) throttle(ctx context.Context, rate, file string) error {
	before, err := b.currentThrottle(ctx)
	if err != nil {
		return err
	}
	if before == hiddenThrottle {
		return errors.Errorf("broker %d has a throttle already and hides its value, so it could not be put back: leave out --throttle", b.id)
	}
	data, err := json.Marshal(throttleRecord{Version: 1, Ours: rate, Before: before})
	if err == nil {
		err = disk.WriteFile(disk.OS{}, file, data)
	}
	if err != nil {
		return errors.WithMessage(err, "record the broker's throttle")
	}
	// An interruption waits for this. Otherwise the setting could land after it was put back.
	return b.setThrottle(context.WithoutCancel(ctx), rate)
}

// putBack undoes the recorded throttle, if there is one. A value that someone else has set since stays.
func (b KafkaBroker) putBack(ctx context.Context, file string) error {
	data, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return errors.WithStack(err)
	}
	var record throttleRecord
	if json.Unmarshal(data, &record) != nil || record.Version != 1 {
		return errors.Errorf("%s is damaged or from a newer logdirs: check %s on broker %d, then remove the file", file, throttleSetting, b.id)
	}
	current, err := b.currentThrottle(ctx)
	if err == nil && (current == record.Ours || current == hiddenThrottle) {
		err = b.setThrottle(ctx, record.Before)
	}
	if err != nil {
		return errors.WithMessagef(err, "the throttle is not back at its old value (%s); the next move, drain or balance from this account puts it back",
			cmp.Or(record.Before, "none"))
	}
	return errors.WithStack(os.Remove(file))
}

// hiddenThrottle stands for a value that the broker treats as a secret.
const hiddenThrottle = "hidden"

// currentThrottle returns the broker's own setting, or "" if it has none or only the cluster's default.
func (b KafkaBroker) currentThrottle(ctx context.Context) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, b.timeout)
	defer cancel()
	brokers, err := b.admin.DescribeBrokerConfigs(ctx, b.id)
	var own kadm.ResourceConfig
	if err == nil {
		own, err = brokers.On(strconv.Itoa(int(b.id)), func(r *kadm.ResourceConfig) error { return r.Err })
	}
	for _, c := range own.Configs {
		if c.Key == throttleSetting && c.Source == kmsg.ConfigSourceDynamicBrokerConfig {
			return cmp.Or(c.MaybeValue(), hiddenThrottle), nil
		}
	}
	return "", errors.Wrapf(err, "read the throttle of broker %d", b.id)
}

// setThrottle sets the value, or deletes it for "". The controller answers before the
// broker has heard of the change, so it then waits until the broker shows it.
func (b KafkaBroker) setThrottle(ctx context.Context, value string) error {
	ctx, cancel := context.WithTimeout(ctx, b.timeout)
	defer cancel()
	change := kadm.AlterConfig{Op: kadm.SetConfig, Name: throttleSetting, Value: &value}
	if value == "" {
		change.Op, change.Value = kadm.DeleteConfig, nil
	}
	answers, err := b.admin.AlterBrokerConfigs(ctx, []kadm.AlterConfig{change}, b.id)
	if err == nil {
		_, err = answers.On(strconv.Itoa(int(b.id)), func(a *kadm.AlterConfigsResponse) error { return a.Err })
	}
	for pause := shortestPause; err == nil; pause = min(2*pause, longestPause) {
		var shown string
		shown, err = b.currentThrottle(ctx)
		if err == nil && (shown == value || shown == hiddenThrottle && value != "") {
			return nil
		}
		time.Sleep(pause)
	}
	return errors.Wrapf(err, "set the throttle of broker %d", b.id)
}
