#!/bin/sh
# Synthesises speech.wav with espeak-ng and sox: three sentences with silence around each, 16 kHz mono.
set -eu
cd "$(dirname "$0")"
parts=$(mktemp -d)
trap 'rm -r "$parts"' EXIT

espeak-ng -v en-us -w "$parts/1.wav" "The morning train was late again."
espeak-ng -v en-us+f3 -w "$parts/2.wav" "Shall we walk along the river?"
espeak-ng -v en-us -w "$parts/3.wav" "Yes, that is a good idea."
for n in 1 2 3; do sox "$parts/$n.wav" "$parts/padded$n.wav" pad 0.7 0; done
sox -R "$parts"/padded?.wav -r 16000 -b 16 speech.wav gain -3 pad 0 0.4
