package main

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/cmd/logdirs/internal/plan"
)

// percentFlag reads 10 or 10%.
type percentFlag plan.Percent

func (*percentFlag) Type() string     { return "PERCENT" }
func (p *percentFlag) String() string { return fmt.Sprint(float64(*p)) }

func (p *percentFlag) Set(text string) error {
	value, err := strconv.ParseFloat(strings.TrimSuffix(text, "%"), 64)
	if err != nil || math.IsNaN(value) || value < 0 || value > 100 {
		return errors.New("want a percentage from 0 to 100")
	}
	*p = percentFlag(value)
	return nil
}

// rateFlag reads bytes a second, such as 52428800, 50M or 50MiB.
type rateFlag int64

var rateSyntax = regexp.MustCompile(`^(\d+)(?:([KMG])(?:iB)?)?$`)

func (*rateFlag) Type() string     { return "RATE" }
func (r *rateFlag) String() string { return fmt.Sprint(int64(*r)) }

func (r *rateFlag) Set(text string) error {
	if parts := rateSyntax.FindStringSubmatch(text); parts != nil {
		shift := map[string]int{"K": 10, "M": 20, "G": 30}[parts[2]]
		if n, err := strconv.ParseInt(parts[1], 10, 64-shift); err == nil && n > 0 {
			*r = rateFlag(n << shift)
			return nil
		}
	}
	return errors.New("want bytes a second, above 0, such as 52428800 or 50M")
}
