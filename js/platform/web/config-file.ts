// Takes the place of ../config-file.ts where there is no file system.

export function readFileNow(): never {
  throw new Error(
    "A file needs Node.js, and this is polly-native's build for browsers and edge runtimes. Pass config instead",
  );
}

export const filePathOf: () => never = readFileNow;
export const watchFile: () => never = readFileNow;
