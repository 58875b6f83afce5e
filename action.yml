name: Contextful conformance
description: Judge a server against the Contextful read contract, and gate on the verdict.
inputs:
  binary:
    description: A command that takes upstream's verbs. Give this or `target`.
    default: ""
  target:
    description: A target file.
    default: ""
  require-profiles:
    description: The profiles that must be claimed and wholly run, separated by spaces.
    default: sql
  baseline:
    description: A file of expected failures.
    default: ""
  out:
    description: The folder for the reports.
    default: contextful-report
runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v5
      with:
        python-version: "3.12"
        update-environment: false
    - name: Install the kit
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        "$PYTHON" -m venv "$RUNNER_TEMP/contextful-kit"
        "$RUNNER_TEMP/contextful-kit/bin/pip" install --quiet "$GITHUB_ACTION_PATH"
    - name: Judge the server
      shell: bash
      env:
        BINARY: ${{ inputs.binary }}
        TARGET: ${{ inputs.target }}
        PROFILES: ${{ inputs.require-profiles }}
        BASELINE: ${{ inputs.baseline }}
        OUT: ${{ inputs.out }}
      run: |
        # With neither, the kit would judge its own reference server, and pass.
        if [ -z "$BINARY$TARGET" ]; then echo "give binary or target" >&2; exit 2; fi
        words=(run "--out=$OUT" ${BINARY:+"--binary=$BINARY"} ${TARGET:+"--target=$TARGET"} ${BASELINE:+"--baseline=$BASELINE"})
        read -ra profiles <<< "${PROFILES//$'\n'/ }"
        for profile in "${profiles[@]}"; do words+=("--require-profile=$profile"); done
        status=0
        "$RUNNER_TEMP/contextful-kit/bin/contextful-kit" "${words[@]}" || status=$?
        if [ -f "$OUT/summary.md" ]; then cat "$OUT/summary.md" >> "$GITHUB_STEP_SUMMARY"; fi
        exit "$status"
