package job

import (
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestMask(t *testing.T) {
	const key = "-----BEGIN-----\r\n  c2VjcmV0\nb25l\n"
	for name, tc := range map[string]struct {
		values     []string
		text, want string
	}{
		"in a word":          {[]string{"hunter2"}, "login xhunter2y failed", "login x***y failed"},
		"overlapping":        {[]string{"abcdef", "defghi"}, "< abcdefghi >", "< *** >"},
		"lines with prefix":  {[]string{key}, "[0] c2VjcmV0\n[0] b25l\nbye\n", "[0] ***\n[0] ***\nbye\n"},
		"quoted":             {[]string{`pa"ss\word`}, `got "pa\"ss\\word" here`, `got "***" here`},
		"as the Job has it":  {[]string{"pa$$word"}, "denied: pa$$$$word here", "denied: *** here"},
		"cut at the start":   {[]string{"hunter2"}, "r2 was refused", "*** was refused"},
		"cut at the end":     {[]string{"hunter2"}, "refused: hunt\n", "refused: ***\n"},
		"cut at both ends":   {[]string{"a-long-secret"}, "long-sec", "***"},
		"cut in a character": {[]string{"geheimnüsse"}, "\uFFFDsse fehlt", "\uFFFD*** fehlt"},
		"short":              {[]string{"1"}, "rank 1 of 16, code 137", "rank *** of 16, code 137"},
		"no secret":          {[]string{"", " ", "{\n}"}, "got { } here", "got { } here"},
		"a chance likeness":  {[]string{"secure"}, "epoch 3 ends", "epoch 3 ends"},
	} {
		if got := newMask(tc.values...).hide(tc.text); got != tc.want {
			t.Errorf("%s: got %q, want %q", name, got, tc.want)
		}
	}
}

func TestNoCutRevealsAValue(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		value := rapid.StringMatching(`[A-D]{1,12}(\n[A-D]{1,12}){0,2}`).Draw(t, "value")
		log := "the key is " + value + ", and again " + value + " it is"
		start := rapid.IntRange(0, len(log)-shortestInWord).Draw(t, "start")
		end := rapid.IntRange(start+shortestInWord, len(log)).Draw(t, "end")
		if got := newMask(value).hide(log[start:end]); strings.ContainsAny(got, "ABCD") {
			t.Fatalf("%q became %q", log[start:end], got)
		}
	})
}
