package main

import (
	"strconv"
	"strings"
	"unicode"
)

// printable escapes what a terminal would act on. Names and values come from
// disks and files, and must stay text.
func printable(text string) string {
	var b strings.Builder
	for _, r := range text {
		if unicode.IsGraphic(r) {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		}
	}
	return b.String()
}
