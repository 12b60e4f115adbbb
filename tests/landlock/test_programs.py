"""What ordinary programs take for granted, and a broker has to imitate."""

import pytest

CASES = {
    "a signal does not make a file seem missing": (
        """
signal.signal(signal.SIGALRM, lambda *_: None); signal.setitimer(signal.ITIMER_REAL, 1e-3, 1e-3)
print(sum(not os.path.exists('old') for _ in range(5000))); signal.alarm(0)
sh('for i in $(seq 100); do true & [ -f old ] || echo missing; done')
""",
        "0",
    ),
    "a signal still ends a wait": (
        """
signal.signal(signal.SIGALRM, signal.default_int_handler); (lock := threading.Lock()).acquire()
child = subprocess.Popen(['sleep', '20'])
for wait in lambda: os.read(os.pipe()[0], 1), lock.acquire, os.wait:
    try: signal.setitimer(signal.ITIMER_REAL, 0.1); wait()
    except KeyboardInterrupt: print('ended')
""",
        "ended ended ended",
    ),
    "libzmq finds the loopback": (
        "import zmq; print(zmq.Context().socket(zmq.REP).bind('tcp://127.0.0.1:5599').addr)",
        "tcp://127.0.0.1:5599",
    ),
    "a new script starts in each way": (
        """
os.symlink('/bin/sh', '/tmp/shell'); os.environ['PATH'] += ':/tmp'
sh("(echo '#!/tmp/shell'; echo 'echo $0 $1') > /tmp/tool; echo echo bare > /tmp/bare")
sh('chmod +x /tmp/tool /tmp/bare; env tool a; env bare')
os.waitpid(os.posix_spawn('/tmp/tool', ['tool', 'b'], os.environ), 0)
os.waitpid(os.posix_spawnp('tool', ['tool', 'c'], os.environ), 0)
""",
        "/tmp/tool a bare /tmp/tool b /tmp/tool c",
    ),
    "the working folder follows a rename": (
        """
top = os.getcwd(); os.makedirs('a/b'); os.chdir('a/b'); os.rename(f'{top}/a', f'{top}/z')
os.makedirs(f'{top}/a/b'); open('x', 'w'); print(os.listdir(f'{top}/z/b'), os.getcwd()[len(top):])
""",
        "['x'] /z/b",
    ),
    "an open folder shows what comes later": (
        """
os.mkdir('new')
for name in 'new', 'folder':
    fd = os.open(name, os.O_RDONLY); open(f'{name}/x', 'w'); print(os.listdir(fd))
""",
        "['x'] ['x']",
    ),
    "a lock outlasts the first write": (
        """
fcntl.flock(reader := open('old'), fcntl.LOCK_EX)
try: fcntl.flock(open('old', 'a'), fcntl.LOCK_EX | fcntl.LOCK_NB)
except BlockingIOError: print('locked')
""",
        "locked",
    ),
    "a socket keeps its options": (
        """
server, client = socket.create_server(('127.0.0.1', 0)), socket.socket()
client.setsockopt(*(option := (socket.SOL_SOCKET, socket.SO_KEEPALIVE)), 1)
client.connect(server.getsockname()); print(client.getsockopt(*option))
""",
        "1",
    ),
}
PRELUDE = """import fcntl, os, signal, socket, subprocess, sys, threading
def sh(command): sys.stdout.flush(); os.system(command)
"""


@pytest.mark.parametrize("case", CASES)
def test_it_is_as_without_a_sandbox(user, case):
    code, expected = CASES[case]
    (user.folder / "old").touch()
    (user.folder / "folder").mkdir()
    done = user.confined(PRELUDE + code)
    assert (done.stdout.split(), done.stderr) == (expected.split(), "")
