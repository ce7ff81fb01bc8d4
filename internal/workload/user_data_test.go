package workload

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func packed(t interface{ Fatal(...any) }, content []byte) string {
	var buffer bytes.Buffer
	writer := gzip.NewWriter(&buffer)
	if _, err := writer.Write(content); err != nil || writer.Close() != nil {
		t.Fatal("cannot pack: ", err)
	}
	return base64.StdEncoding.EncodeToString(buffer.Bytes())
}

func TestEveryEncodingOfUserDataGivesItsText(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.SampledFrom([]string{"#cloud-config\n", "#!/bin/sh\n", "Content-Type: multipart/mixed\n", `{"ignition":`}).Draw(t, "start") +
			rapid.String().Draw(t, "rest")
		encoded := base64.StdEncoding.EncodeToString([]byte(text))
		for _, written := range []string{text, ByteOrderMark + text, encoded, encoded[:8] + "\r\n" + encoded[8:] + "\n", packed(t, []byte(text))} {
			if got, err := DecodeUserData(written); err != nil || got != text {
				t.Fatalf("%q gives %q, %v", written, got, err)
			}
		}
	})
}

func TestPackedUserDataThatNoGuestCouldUse(t *testing.T) {
	for want, written := range map[string]string{
		"the limit of 512 KiB": packed(t, bytes.Repeat([]byte("#"), MaxUserData+1)),
		"not UTF-8":            packed(t, []byte{0xff, 0xfe}),
		"cannot be unpacked":   packed(t, []byte("#cloud-config"))[:20],
	} {
		if _, err := DecodeUserData(written); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want an error with %q, got %v", want, err)
		}
	}
}
