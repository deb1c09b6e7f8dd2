# Replays recorded provider streams and errors. They are other projects' data, so they are kept outside the repository.
if [ -x ../shared/traffic/replay.py ]; then
  CGO_ENABLED=0 go build -o "$TOOLS/traffic/errand" ./cmd/errand
  ../shared/traffic/replay.py "$TOOLS/traffic/errand"
fi
