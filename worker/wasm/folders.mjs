// Shows Python some of the sandbox's folders, each at its own path.
import fs from "node:fs";

const O_CREAT = 0o100;

// Emscripten would remember each name, but the host and the replay overlay change what it stands for.
function lookUpAnew(FS, NODEFS) {
  const { hashAddNode } = FS;
  FS.hashAddNode = (node) => node.mount?.type === NODEFS || hashAddNode(node);
  const { getattr } = NODEFS;
  NODEFS.getattr = (stat, node) => {
    const status = NODEFS.tryFSOperation(stat);
    return { ...getattr(() => status, node), ino: status.ino };
  };
}

// Emscripten's own removes the target first, and so loses it if the renaming fails.
function renameInOneStep(NODEFS) {
  NODEFS.node_ops.rename = (node, folder, name) => {
    const target = `${NODEFS.realPath(folder)}/${name}`;
    NODEFS.tryFSOperation(() => fs.renameSync(NODEFS.realPath(node), target));
  };
}

// As Linux does. The worker opens files again with their flags, and must not create them then.
function forgetCreation(NODEFS) {
  const { open } = NODEFS.stream_ops;
  NODEFS.stream_ops.open = (stream) => {
    open(stream);
    stream.flags &= ~O_CREAT;
  };
}

// Emscripten sets the mode of a new file once more, without the mask.
function applyMask(FS, umask) {
  const { open } = FS;
  FS.open = (path, flags, mode = 0o666) => open(path, flags, mode & ~umask);
}

export function mountFolders(FS, paths, umask) {
  const { NODEFS } = FS.filesystems;
  lookUpAnew(FS, NODEFS);
  renameInOneStep(NODEFS);
  forgetCreation(NODEFS);
  applyMask(FS, umask);
  // What lies within another is seen through that.
  const present = [...new Set(paths)].filter(fs.existsSync);
  for (const path of present) {
    if (present.some((outer) => path.startsWith(`${outer}/`))) continue;
    FS.mkdirTree(path);
    FS.mount(NODEFS, { root: fs.realpathSync(path) }, path);
  }
}
