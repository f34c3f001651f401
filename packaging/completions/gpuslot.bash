# shellcheck shell=bash
# Completion for gpuslot. The words come from "gpuslot complete", so they are those of this version and host.

_gpuslot() {
  # shellcheck disable=SC2034  # set by _init_completion
  local cur prev words cword split
  _init_completion -s -n : || return
  local index path=() choices
  for ((index = 1; index < cword; index++)); do
    if [[ ${words[index]} == -- && ${path[0]-} == run ]]; then
      local dashes=1  # among bash's own words, which are also split at = and :
      while [[ ${COMP_WORDS[dashes]} != -- ]]; do ((dashes++)); done
      _command_offset $((dashes + 1))
      return
    fi
    if ((index == 1)) || [[ $index == 2 && ${path[0]} =~ ^(cdi|export|sync)$ ]]; then path+=("${words[index]}"); fi
  done

  case $prev in
    --gpu) choices=$("$1" complete requests) ;;
    --gpus) choices=$("$1" complete counts) ;;
    --slot) choices=$("$1" complete slots) ;;
    --after | --job) choices=$("$1" complete ids) ;;
    --output | -o | --snapshot | --config) _filedir && return ;;
    --user) choices=$(compgen -u) ;;
    --wait | --time-limit | --idle-limit | --name | --min-vram | --vram | --since | --pid | --exit-code | --fault-code | --reason | --container | --last | -n | --node) return ;;
    --format | --by | --for | --event) choices=$("$1" complete "${path[@]}" "$prev") ;;
    *)
      if [[ $cur == -* ]]; then
        choices=$("$1" complete "${path[@]}" -)
      elif [[ ${path[*]} =~ ^(offline|online|check|verify|drain|resume)$ ]]; then
        choices=$("$1" complete slots)
      elif [[ ${path[*]} == cancel ]]; then
        choices=$("$1" complete live-ids && "$1" complete slots)
      elif [[ ${path[*]} =~ ^(change|wait)$ ]]; then
        choices=$("$1" complete live-ids)
      elif [[ ${path[*]} == jobs ]]; then
        choices=$("$1" complete ids)
      elif [[ ${path[*]} == retry ]]; then
        choices=$("$1" complete retry-ids)
      elif [[ ${path[*]} == "cdi check" ]]; then
        _filedir && return
      else
        choices=$("$1" complete "${path[@]}")
      fi
      ;;
  esac 2>/dev/null
  # Not compgen -W, which would expand the words.
  local choice
  while read -r choice; do
    if [[ $choice && $choice == "$cur"* ]]; then COMPREPLY+=("$choice"); fi
  done <<<"$choices"
  __ltrim_colon_completions "$cur"
}

complete -F _gpuslot gpuslot
