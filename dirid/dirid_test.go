package dirid_test

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"io"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/logdirs/logdirs/dirid"
	_ "github.com/logdirs/logdirs/internal/proof/rapidtest"
)

// The expected values are what Kafka 3.9 answers.
func TestParseAgreesWithKafka(t *testing.T) {
	for _, c := range []struct {
		text, hex, canonical string
		reserved             bool
	}{
		{"AAAAAAAAAAAAAAAAAAAAAA", "00000000000000000000000000000000", "AAAAAAAAAAAAAAAAAAAAAA", true},
		{"AAAAAAAAAAAAAAAAAAAAAQ", "00000000000000000000000000000001", "AAAAAAAAAAAAAAAAAAAAAQ", true},
		{"AAAAAAAAAAAAAAAAAAAAAg", "00000000000000000000000000000002", "AAAAAAAAAAAAAAAAAAAAAg", true},
		{"AAAAAAAAAAAAAAAAAAAAYw", "00000000000000000000000000000063", "AAAAAAAAAAAAAAAAAAAAYw", true},
		{"AAAAAAAAAAAAAAAAAAAAZA", "00000000000000000000000000000064", "AAAAAAAAAAAAAAAAAAAAZA", false},
		{"AAAAAAAAAAD__________w", "0000000000000000ffffffffffffffff", "AAAAAAAAAAD__________w", true},
		{"uxrVcxm4nNho-w5vaE35kg", "bb1ad57319b89cd868fb0e6f684df992", "uxrVcxm4nNho-w5vaE35kg", false},
		{"uxrVcxm4nNho-w5vaE35kg==", "bb1ad57319b89cd868fb0e6f684df992", "uxrVcxm4nNho-w5vaE35kg", false},
		{"-xrVcxm4nNho-w5vaE35kg", "fb1ad57319b89cd868fb0e6f684df992", "-xrVcxm4nNho-w5vaE35kg", false},
		{"uxrVcxm4nNho-w5vaE35kz", "bb1ad57319b89cd868fb0e6f684df993", "uxrVcxm4nNho-w5vaE35kw", false},
		{"977Z1LXzCGgBkOVyJxm4Eg", "f7bed9d4b5f308680190e5722719b812", "977Z1LXzCGgBkOVyJxm4Eg", false},
		{"9rVbuijaG37wmwSzjdeu5A", "f6b55bba28da1b7ef09b04b38dd7aee4", "9rVbuijaG37wmwSzjdeu5A", false},
		{"8ntdsOk0DPzv5J2pfLHCOw", "f27b5db0e9340cfcefe49da97cb1c23b", "8ntdsOk0DPzv5J2pfLHCOw", false},
	} {
		id, err := dirid.Parse(c.text)
		require.NoError(t, err)
		require.Equal(t, c.hex, hex.EncodeToString(id[:]))
		require.Equal(t, c.canonical, id.String())
		require.Equal(t, c.reserved, id.Reserved(), c.text)
	}
	for _, text := range []string{
		"uxrVcxm4nNho-w5vaE35kg=",
		"uxrVcxm4nNho-w5vaE35kgA",
		"uxrVcxm4nNho-w5vaE35kgAA",
		"xrVcxm4nNho-w5vaE35kg",
		"+xrVcxm4nNho-w5vaE35kg",
		"uxrVcxm4n/ho-w5vaE35kg",
		"uxrVcxm4nNho-w5vaE35kg ",
		"uxrVcxm4nNho-w5vaE35kg\n",
		"uxrVcxm4\r\nnNho-w5vaE35kg",
		"352cccfc-0946-b8f0-552c-f1e4a8ab85dd",
		"",
		"uxrVcxm4\r\nho-w5vaE35kg",
	} {
		_, err := dirid.Parse(text)
		require.ErrorIs(t, err, dirid.ErrSyntax, "%q", text)
	}
}

func TestEveryFormRoundTrips(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		id := rapid.Make[dirid.ID]().Draw(t, "id")
		data, err := json.Marshal(id)
		require.NoError(t, err)
		require.Equal(t, `"`+id.String()+`"`, string(data))
		var back dirid.ID
		require.NoError(t, json.Unmarshal(data, &back))
		require.Error(t, back.UnmarshalText([]byte("nonsense")))
		require.Equal(t, id, back)
		require.Equal(t, id, dirid.FromUUID(id.UUID()))
	})
}

func TestNewSkipsUnusableDraws(t *testing.T) {
	dash, taken, good := dirid.ID{0xf8}, dirid.ID{1}, dirid.ID{2}
	id, err := dirid.New(bytes.NewReader(slices.Concat(dirid.Lost[:], dash[:], taken[:], good[:])), taken)
	require.NoError(t, err)
	require.Equal(t, good, id)

	_, err = dirid.New(bytes.NewReader(make([]byte, 1<<12)))
	require.ErrorContains(t, err, "unusable")
	_, err = dirid.NewV4(bytes.NewReader([]byte{1}))
	require.ErrorIs(t, err, io.ErrUnexpectedEOF)

	id, err = dirid.NewV4(bytes.NewReader(good[:]))
	require.NoError(t, err)
	require.Equal(t, "02000000-0000-4000-8000-000000000000", id.UUID().String())
}

func TestOrderIsBySignedWords(t *testing.T) {
	sorted := []dirid.ID{{0x80}, {0xff}, {8: 0x80}, dirid.Migrating, dirid.Unknown, dirid.Lost, {1}}
	require.True(t, slices.IsSortedFunc(sorted, dirid.ID.Compare))
	require.Positive(t, dirid.Lost.Compare(dirid.Unknown))
}

func FuzzParse(f *testing.F) {
	f.Add("uxrVcxm4nNho-w5vaE35kg==")
	f.Fuzz(func(t *testing.T, text string) {
		if id, err := dirid.Parse(text); err == nil {
			require.Equal(t, text[:21], id.String()[:21])
		}
	})
}
