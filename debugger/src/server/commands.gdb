# Makes gdb commands of retake's monitor commands.
set sysroot /
# A question over all of time can take longer than gdb's two seconds.
set remotetimeout 3600
# Without the C library's debug info, gdb knows errno's place but not its type.
macro define errno ((int) errno)
pipe skip -rfunction ^__sanitizer_cov_ | cat >/dev/null

set confirm off

define why
  if $argc == 0
    monitor moving why
  end
  if $argc == 1
    monitor moving why $arg0
  end
  if $argc == 2
    monitor moving why $arg0 $arg1
  end
  if $argc == 3
    monitor moving why $arg0 $arg1 $arg2
  end
  stepi
end
document why
Go back to where the crash's bad value, or an expression's, was made.
end

define diverge
  monitor moving diverge
  stepi
end
document diverge
Go to the first branch that the unedited call takes differently.
end

define goto
  if $argc == 0
    monitor moving goto
  end
  if $argc == 1
    monitor moving goto $arg0
  end
  stepi
end
document goto
Go to a position that when, writes or calls has shown.
end

define when
  monitor when
end
document when
Show the position, in instructions.
end

define writes
  if $argc == 0
    monitor writes
  end
  if $argc == 1
    monitor writes $arg0
  end
  if $argc == 2
    monitor writes $arg0 $arg1
  end
  if $argc == 3
    monitor writes $arg0 $arg1 $arg2
  end
end
document writes
List every write to an expression.
end

define calls
  if $argc == 0
    monitor calls
  end
  if $argc == 1
    monitor calls $arg0
  end
end
document calls
List every call of a function.
end

define bookmark
  monitor bookmark
end
document bookmark
Save the position.
end

define goto-bookmark
  if $argc == 0
    monitor moving goto-bookmark
  end
  if $argc == 1
    monitor moving goto-bookmark $arg0
  end
  stepi
end
document goto-bookmark
Go to a bookmark, or to start or end.
end

define info bookmarks
  monitor bookmarks
end

set confirm on
