package quorum

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"time"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/errcode"
)

const (
	// maxBody bounds a request, and a reply other than a watch's.
	maxBody = 16 << 20
	// maxItems bounds each list and map in a request. An item of two bytes can take
	// forty times as many once it is decoded.
	maxItems = 250_000
	// maxDepth is well above the nesting of any request.
	maxDepth = 16

	// A request above bulkySize bytes waits at most bulkyWait in all, for its share of
	// maxBuffered bytes and then to be one of maxBulky.
	bulkySize   = 8 << 10
	bulkyWait   = time.Second
	maxBuffered = 4 * maxBody
	maxBulky    = 8
)

// receive passes a request to handle. Only a few bulky ones are worked on at a
// time. Otherwise a thousand nodes that report at once would all time out and
// repeat themselves, with the heartbeats queued behind them.
func receive[Request any](m *Mount, w http.ResponseWriter, r *http.Request, handle func(Request) error) error {
	size := r.ContentLength
	if size < 0 || size > maxBody {
		size = maxBody
	}
	arrived := time.Now()
	if size > bulkySize {
		patience, cancel := context.WithTimeout(r.Context(), bulkyWait)
		defer cancel()
		if m.buffered.Acquire(patience, size) != nil {
			_ = readBody(w, r, io.Discard) // See turnAway.
			return errBusy
		}
		defer m.buffered.Release(size)
	}
	waitLeft := max(bulkyWait-time.Since(arrived), time.Millisecond)
	body := bytes.NewBuffer(make([]byte, 0, min(size, max(r.ContentLength, 0))+bytes.MinRead))
	if err := readBody(w, r, body); err != nil {
		return err
	}
	if body.Len() > bulkySize {
		if err := checkItems(body.Bytes()); err != nil {
			return err
		}
		select {
		case m.bulky <- struct{}{}:
			defer func() { <-m.bulky }()
		case <-time.After(waitLeft):
			return errBusy
		case <-r.Context().Done():
			return errBusy
		}
	}
	var req Request
	decoder := json.NewDecoder(body)
	decoder.DisallowUnknownFields() // A newer client's call must not pass for done.
	if err := decoder.Decode(&req); err != nil {
		return errors.WithMessagef(errcode.InvalidRequest, "read the request: %.300v", err)
	}
	return handle(req)
}

func readBody(w http.ResponseWriter, r *http.Request, into io.Writer) error {
	if r.Method != http.MethodPost || r.Header.Get("Content-Type") != jsonType {
		return errors.WithMessage(errcode.InvalidRequest, "want a POST of "+jsonType)
	}
	control := http.NewResponseController(w)
	_ = control.SetReadDeadline(time.Now().Add(transferTimeout))
	_, err := io.Copy(into, http.MaxBytesReader(w, r.Body, maxBody))
	if errors.As(err, new(*http.MaxBytesError)) {
		return errTooLarge()
	} else if err != nil {
		return errors.Wrap(err, "read the request")
	}
	_ = control.SetReadDeadline(time.Time{})
	return nil
}

func errTooLarge() error {
	return errors.WithMessagef(errcode.MessageTooLarge, "the request exceeds %d bytes", maxBody)
}

// checkItems measures the lists and maps in JSON without decoding them. It leaves the
// syntax to the decoder, which checks all of it before it builds anything.
func checkItems(text []byte) error {
	var commas [maxDepth + 1]int // in each list or map that is open
	depth, quoted := 0, false
	for i := 0; i < len(text); i++ {
		switch char := text[i]; {
		case char == '"':
			quoted = !quoted
		case char == '\\':
			i++
		case quoted:
		case char == '[' || char == '{':
			if depth == maxDepth {
				return errors.WithMessage(errcode.InvalidRequest, "the request is nested too deeply")
			}
			depth++
			commas[depth] = 0
		case char == ']' || char == '}':
			depth = max(depth-1, 0)
		case char == ',':
			commas[depth]++
			if commas[depth] == maxItems {
				return errors.WithMessagef(errcode.MessageTooLarge, "a list in the request has more than %d items", maxItems)
			}
		}
	}
	return nil
}
