name: Contextful conformance
description: Judge a server against the Contextful read contract, and gate on the verdict.
inputs:
  binary:
    description: A command that takes upstream's verbs. Give this, `target` or `url`.
    default: ""
  target:
    description: A target file.
    default: ""
  url:
    description: A running deployment. Its token is the variable CONTEXTFUL_TOKEN.
    default: ""
  require-profiles:
    description: The profiles that must conform, separated by spaces.
    default: sql
  profiles:
    description: Run only these profiles, separated by spaces. By default, all that are claimed.
    default: ""
  baseline:
    description: A file of expected failures.
    default: ""
  strict:
    description: "`true` lets advisory checks fail the gate."
    default: "false"
  thorough:
    description: "`true` tries each guarantee on every path in every state."
    default: "false"
  transport:
    description: "`stdio`, `http` or `both`. By default, stdio if the target has it."
    default: ""
  seed:
    description: Varies the worlds' values.
    default: ""
  patience:
    description: Multiplies the 10 s that the server has for one exchange.
    default: ""
  jobs:
    description: How many workers share the checks. By default, one for each core.
    default: ""
  out:
    description: The folder for the reports.
    default: contextful-report
  artifact:
    description: The name under which the reports are uploaded. Empty uploads nothing.
    default: contextful-report
runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v6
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
    - id: judge
      name: Judge the server
      shell: bash
      env:
        BINARY: ${{ inputs.binary }}
        TARGET: ${{ inputs.target }}
        URL: ${{ inputs.url }}
        REQUIRED: ${{ inputs.require-profiles }}
        PROFILES: ${{ inputs.profiles }}
        BASELINE: ${{ inputs.baseline }}
        STRICT: ${{ inputs.strict }}
        THOROUGH: ${{ inputs.thorough }}
        TRANSPORT: ${{ inputs.transport }}
        SEED: ${{ inputs.seed }}
        PATIENCE: ${{ inputs.patience }}
        JOBS: ${{ inputs.jobs }}
        OUT: ${{ inputs.out }}
      run: |
        # With none of them, the kit could judge its own reference server, and pass.
        if [ -z "$BINARY$TARGET$URL" ]; then echo "give binary, target or url" >&2; exit 2; fi
        words=(run)
        for name in OUT BINARY TARGET URL BASELINE TRANSPORT SEED PATIENCE JOBS STRICT THOROUGH; do
          flag="--$(tr '[:upper:]' '[:lower:]' <<< "$name")"
          case "$name:${!name}" in
            "$name:" | STRICT:false | THOROUGH:false) ;;
            STRICT:true | THOROUGH:true) words+=("$flag") ;;
            *) words+=("$flag=${!name}") ;;
          esac
        done
        set -f
        for profile in $PROFILES; do words+=("--profile=$profile"); done
        for profile in $REQUIRED; do words+=("--require-profile=$profile"); done
        status=0
        "$RUNNER_TEMP/contextful-kit/bin/contextful-kit" "${words[@]}" || status=$?
        if [ -f "$OUT/summary.md" ]; then cat "$OUT/summary.md" >> "$GITHUB_STEP_SUMMARY"; fi
        exit "$status"
    - name: Upload the reports
      if: ${{ !cancelled() && inputs.artifact != '' }}
      uses: actions/upload-artifact@v7
      with:
        name: ${{ inputs.artifact }}
        path: ${{ inputs.out }}
        if-no-files-found: ignore
        overwrite: true
