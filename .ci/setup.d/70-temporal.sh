# A real Temporal server, for the fleet module.
if [ ! -x "$TOOLS/temporal/bin/temporal" ]; then
  micromamba create --quiet --yes --prefix "$TOOLS/temporal" --channel conda-forge temporalio-cli=1.7.0
fi
ln -sf "$TOOLS/temporal/bin/temporal" "$TOOLS/bin/temporal"
