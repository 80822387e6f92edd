/* Debian compiles libelf.a for executables, so its error code, which is thread-local, cannot be linked into a shared
   object. The engine never asks for that code. With the setter defined here, the linker leaves that member out. */
void __libelf_seterrno(int code) { (void)code; } /* NOLINT(bugprone-reserved-identifier) */
