package sim

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/sim/internal/plot"
)

// Limits on what one step may ask for.
const (
	maxDuration = 24 * time.Hour
	maxLatency  = time.Minute // short enough for healing to wait for what is under way
	maxNumber   = 1_000_000
)

// step is one line of a scenario.
type step struct {
	text string
	verb *verb
	args

	line    int
	before  []string // the comments and blank lines above it
	comment string   // at the end of its line
	expect  []string // what it should print
}

// args holds what a step's words said.
type args struct {
	broker    int32 // 0 for all, or none
	disks     []diskRef
	target    int
	partition partitionName
	replicas  [][]int32
	name      string
	word      string
	number    int
	duration  time.Duration
	errno     syscall.Errno
	traffic   traffic
	options   map[string]int
}

type partitionName struct {
	topic string
	index int32
}

// diskRef is b1/d0, or b1/orders-0 for the disk that holds that replica.
type diskRef struct {
	broker  int32
	index   int
	holding partitionName
}

var (
	grammar   = sync.OnceValue(verbs)
	legalName = regexp.MustCompile(`^[a-zA-Z0-9_+-][a-zA-Z0-9._+-]{0,199}$`)
)

// tidy drops a line's comment and its needless spaces.
func tidy(line string) string {
	code, _, _ := strings.Cut(line, "#")
	return strings.Join(strings.Fields(code), " ")
}

// parseStep reads a line by its verb's usage. There, a word in capitals is a
// value, a|b is a choice, k=N is an option, [x] may be left out and x... repeated.
func parseStep(text string, shape Shape) (step, error) {
	words := strings.Fields(tidy(text))
	if len(words) == 0 {
		return step{}, errors.New("the step is empty")
	}
	known := grammar()
	i := slices.IndexFunc(known, func(v verb) bool { return v.name() == words[0] })
	if i < 0 {
		return step{}, errors.Errorf("unknown step %.40q", words[0])
	}
	s := step{text: strings.Join(words, " "), verb: &known[i], args: args{traffic: allTraffic}}
	if err := s.parse(words[1:], strings.Fields(s.verb.usage)[1:], shape); err != nil {
		return step{}, errors.Errorf("%v (usage: %s)", err, s.verb.usage)
	}
	return s, nil
}

func (a *args) parse(words, usage []string, shape Shape) error {
	for _, word := range words {
		if key, value, ok := strings.Cut(word, "="); ok {
			if !slices.Contains(usage, "["+key+"=N]") {
				return errors.Errorf("unknown option %.40q", key)
			}
			n, err := parseNumber(value, maxNumber)
			if a.options == nil {
				a.options = map[string]int{}
			}
			a.options[key] = n
			if err != nil {
				return errors.WithMessage(err, key)
			}
			if percent := key == "loss" || key == "repeat"; percent && n > 100 || !percent && n == 0 {
				return errors.Errorf("%s=%d is out of range", key, n)
			}
			continue
		}
		if len(usage) == 0 || strings.Contains(usage[0], "=") {
			return errors.Errorf("%.40q is one word too many", word)
		}
		if err := a.parseWord(word, strings.Trim(usage[0], "[]."), shape); err != nil {
			return err
		}
		if !strings.HasSuffix(usage[0], "...]") {
			usage = usage[1:]
		}
	}
	if len(usage) > 0 && usage[0][0] != '[' {
		return errors.Errorf("%s is missing", usage[0])
	}
	if a.replicas != nil && a.options != nil {
		return errors.New("give replicas or counts, not both")
	}
	return nil
}

func (a *args) parseWord(word, want string, shape Shape) (err error) {
	switch want {
	case "BROKER":
		if word != "all" {
			a.broker, err = parseBroker(word, shape)
		}
	case "DISK", "REPLICA":
		var ref diskRef
		ref, err = parseDisk(word, want == "REPLICA", shape)
		a.disks = append(a.disks, ref)
		if a.broker == 0 {
			a.broker = ref.broker
		}
	case "DIR":
		a.target, err = parseIndex(word, "d", 0, shape.Dirs-1)
	case "PARTITION":
		a.partition, err = parsePartition(word)
	case "REPLICAS":
		var ids []int32
		for name := range strings.SplitSeq(word, ",") {
			id, err := parseBroker(name, shape)
			if err != nil {
				return err
			}
			ids = append(ids, id)
		}
		a.replicas = append(a.replicas, ids)
	case "TOPIC", "NAME":
		a.name = word
		if !legalName.MatchString(word) {
			return errors.Errorf("%.40q is not a legal name", word)
		}
	case "NUMBER":
		a.number, err = parseNumber(word, maxNumber)
	case "DURATION":
		a.duration, err = parseDuration(word, maxDuration)
	case "LATENCY":
		a.duration, err = parseDuration(word, maxLatency)
	case "ERRNO":
		var i int
		i, err = choice(word, "EIO|EROFS|ENOSPC|EDQUOT|EMFILE|ENOMEM|ESTALE")
		a.errno = []syscall.Errno{syscall.EIO, syscall.EROFS, syscall.ENOSPC, syscall.EDQUOT, syscall.EMFILE, syscall.ENOMEM, syscall.ESTALE}[i]
	case "OPERATION":
		a.name = word
		_, err = choice(word, strings.Join(plot.Operations(), "|"))
	case "TRAFFIC":
		var i int
		i, err = choice(word, "register|heartbeat|assign|isr|metadata|fetch")
		a.traffic = 1 << i
	default:
		a.word = word
		_, err = choice(word, want)
	}
	return err
}

func choice(word, among string) (int, error) {
	if i := slices.Index(strings.Split(among, "|"), word); i >= 0 {
		return i, nil
	}
	return 0, errors.Errorf("%.40q is not one of %s", word, among)
}

func parseNumber(word string, most int) (int, error) {
	n, err := strconv.Atoi(word)
	if err != nil || n < 0 || n > most {
		return 0, errors.Errorf("%.40q is not a number from 0 to %d", word, most)
	}
	return n, nil
}

func parseDuration(word string, most time.Duration) (time.Duration, error) {
	d, err := time.ParseDuration(word)
	if err != nil || d < 0 || d > most {
		return 0, errors.Errorf("%.40q is not a duration from 0s to %s, such as 500ms", word, most)
	}
	return d, nil
}

func parseIndex(word, prefix string, first, last int) (int, error) {
	digits, ok := strings.CutPrefix(word, prefix)
	n, err := parseNumber(digits, last)
	if !ok || err != nil || n < first {
		return 0, errors.Errorf("%.40q is not one of %s%d to %[2]s%[4]d", word, prefix, first, last)
	}
	return n, nil
}

func parseBroker(word string, shape Shape) (int32, error) {
	id, err := parseIndex(word, "b", 1, shape.Brokers)
	return int32(id), err
}

func parsePartition(word string) (partitionName, error) {
	i := strings.LastIndex(word, "-")
	index, err := parseNumber(word[i+1:], maxNumber)
	if i < 1 || err != nil {
		return partitionName{}, errors.Errorf("%.40q is not a partition, such as orders-0", word)
	}
	return partitionName{word[:i], int32(index)}, nil
}

func parseDisk(word string, replica bool, shape Shape) (ref diskRef, err error) {
	broker, rest, ok := strings.Cut(word, "/")
	switch {
	case !ok && replica:
		return ref, errors.Errorf("%.40q is not a replica, such as b1/orders-0", word)
	case !ok:
		return ref, errors.Errorf("%.40q is not a disk, such as b1/d0 or b1/orders-0", word)
	}
	ref.broker, err = parseBroker(broker, shape)
	if err != nil {
		return ref, err
	}
	if replica || strings.Contains(rest, "-") {
		ref.holding, err = parsePartition(rest)
	} else {
		ref.index, err = parseIndex(rest, "d", 0, shape.Dirs-1)
	}
	return ref, err
}
