package job

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	masked = "***"
	// shortestInWord is the length from which a value is hidden inside a longer word too.
	// Otherwise a variable that is set to 1 would take that digit out of every number.
	shortestInWord = 4
)

// mask holds the texts to keep out of messages. Terraform does not tell a provider
// which values are sensitive, so all are treated alike.
type mask []string

// envMask hides the values of a job's variables.
func (j Job) envMask() mask { return newMask(slices.Collect(maps.Values(j.Env))...) }

// newMask takes values line by line, because a log may hold only some lines of one, or prefix each.
func newMask(values ...string) mask {
	var m mask
	for _, value := range values {
		for line := range strings.Lines(value) {
			line = strings.TrimSpace(line)
			stored := literal.Replace(line)
			m = append(m, line, stored, escaped(line), escaped(stored))
		}
	}
	slices.Sort(m)
	return slices.Compact(m)
}

// escaped is a text as it reads between double quotes.
func escaped(text string) string {
	quoted := strconv.Quote(text)
	return quoted[1 : len(quoted)-1]
}

// hide replaces the values in a text. It finds them all first, so that of two that overlap no part is left.
func (m mask) hide(text string) string {
	hidden := make([]bool, len(text))
	for _, value := range m {
		for _, found := range slices.Concat(occurrences(text, value), cutOccurrences(text, value)) {
			if found.revealing(text) {
				for i := found.start; i < found.end; i++ {
					hidden[i] = true
				}
			}
		}
	}
	var out strings.Builder
	for i := range len(text) {
		switch {
		case !hidden[i]:
			out.WriteByte(text[i])
		case i == 0 || !hidden[i-1]:
			out.WriteString(masked)
		}
	}
	return out.String()
}

// span is a range of bytes in a text.
type span struct{ start, end int }

func occurrences(text, value string) []span {
	var found []span
	for from := 0; from < len(text); {
		offset := strings.Index(text[from:], value)
		if offset < 0 {
			break
		}
		start := from + offset
		found = append(found, span{start, start + len(value)})
		from = start + 1
	}
	return found
}

// cutOccurrences finds what is left of a value at either end of a text that was cut to size.
func cutOccurrences(text, value string) []span {
	// A cut through a character leaves a replacement character.
	start := len(text) - len(strings.TrimLeft(text, "\uFFFD"))
	kept := strings.TrimRight(text[start:], "\uFFFD\n")
	end := start + len(kept)
	if len(kept) >= shortestInWord && strings.Contains(value, kept) {
		return []span{{start, end}}
	}
	var head, tail int
	for size := 1; size <= min(len(value), len(kept)); size++ {
		if strings.HasSuffix(value, kept[:size]) {
			head = size
		}
		if strings.HasSuffix(kept, value[:size]) {
			tail = size
		}
	}
	return []span{{start, start + head}, {end - tail, end}}
}

// revealing reports whether a match is long, or else is a word of its own.
func (s span) revealing(text string) bool {
	if s.end-s.start >= shortestInWord {
		return true
	}
	before, _ := utf8.DecodeLastRuneInString(text[:s.start])
	after, _ := utf8.DecodeRuneInString(text[s.end:])
	return strings.ContainsFunc(text[s.start:s.end], inWord) && !inWord(before) && !inWord(after)
}

func inWord(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }

// hideIn returns an error that reads without the values, and still matches what err does.
func (m mask) hideIn(err error) error {
	if err == nil {
		return nil
	}
	return &maskedError{cause: err, text: m.hide(err.Error())}
}

type maskedError struct {
	cause error
	text  string
}

func (e *maskedError) Error() string { return e.text }
func (e *maskedError) Unwrap() error { return e.cause }
