# Lets Redoubt create user namespaces where AppArmor restricts them, as on Ubuntu 24.04.
# It confines nothing. Cells cannot use the permission: their system call filter forbids it.
# `redoubt doctor --apparmor` prints this with the path of the program.
abi <abi/4.0>,
include <tunables/global>

profile redoubt "/usr/bin/redoubt" flags=(unconfined) {
  userns,
  include if exists <local/redoubt>
}
