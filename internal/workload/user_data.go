package workload

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"
)

// MaxUserData is well inside the 1 MiB of a Secret.
const MaxUserData = 512 << 10

// ByteOrderMark is how Windows editors start a file. Terraform's file() keeps it, and cloud-init and sshd would then ignore the text.
const ByteOrderMark = "\uFEFF"

var gzipMagic = []byte{0x1f, 0x8b}

// DecodeUserData returns the text that the guest must get. It undoes the base64 and gzip that
// cloudinit_config applies by default, because a guest ignores base64 on a cloud-init disk.
// No format that a guest reads is valid base64, so plain text is never mistaken for it.
func DecodeUserData(text string) (string, error) {
	text = strings.TrimPrefix(text, ByteOrderMark)
	decoded, err := base64.StdEncoding.DecodeString(strings.TrimSpace(text))
	switch {
	case err != nil || len(decoded) == 0:
		return text, nil //nolint:nilerr // it is plain text
	case bytes.HasPrefix(decoded, gzipMagic):
		if decoded, err = gunzip(decoded); err != nil {
			return "", fmt.Errorf("it is base64 of gzip, but cannot be unpacked: %w", err)
		}
		if !utf8.Valid(decoded) {
			return "", errors.New("it is base64 of gzip, but what that holds is not UTF-8 text")
		}
	case !utf8.Valid(decoded):
		return text, nil // A word or two can pass for base64.
	}
	return strings.TrimPrefix(string(decoded), ByteOrderMark), nil
}

func gunzip(packed []byte) ([]byte, error) {
	reader, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return nil, err
	}
	unpacked, err := io.ReadAll(io.LimitReader(reader, MaxUserData+1))
	if len(unpacked) > MaxUserData {
		return nil, fmt.Errorf("it holds more than the limit of %d KiB", MaxUserData>>10)
	}
	return unpacked, err
}
