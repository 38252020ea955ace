//! Shared libraries that are loaded, unloaded and replaced while their code is sampled.

use std::ffi::{CString, c_void};
use std::path::{Path, PathBuf};

use tracing::info_span;

use crate::support::{Way, ms};
use crate::{ENOUGH, Sampling, own_process, repeat_for, tool};

/// Builds `libNAME.so`, which has a function of that name. `padding` is put before it.
///
/// On aarch64, each of its functions signs its return address. None has a frame pointer to fall back on.
fn build(folder: &Path, name: &str, padding: &str) -> PathBuf {
    let source = folder.join("library.c");
    let library = folder.join(format!("lib{name}.so"));
    std::fs::write(&source, format!("{padding} void {name}(void) {{ for (volatile int i = 0; i < 300000; i++); }}"))
        .unwrap();
    let mut compiler = tool("gcc");
    if cfg!(target_arch = "aarch64") {
        compiler.arg("-mbranch-protection=pac-ret+leaf");
    }
    assert!(
        compiler
            .args(["-fomit-frame-pointer", "-shared", "-fPIC", "-o"])
            .arg(&library)
            .arg(source)
            .status()
            .unwrap()
            .success()
    );
    library
}

struct Library {
    handle: *mut c_void,
    function: extern "C" fn(),
}

impl Library {
    fn open(path: &Path, function: &str) -> Library {
        let path = CString::new(path.to_str().unwrap()).unwrap();
        let function = CString::new(function).unwrap();
        // SAFETY: the library is one from `build`, whose function has this signature.
        unsafe {
            let handle = libc::dlopen(path.as_ptr(), libc::RTLD_NOW);
            assert!(!handle.is_null());
            let function = libc::dlsym(handle, function.as_ptr());
            assert!(!function.is_null());
            Library { handle, function: std::mem::transmute::<*mut c_void, extern "C" fn()>(function) }
        }
    }

    #[inline(never)]
    fn call(&self) {
        (self.function)();
        std::hint::black_box(self);
    }
}

impl Drop for Library {
    fn drop(&mut self) {
        // SAFETY: the function is not called again.
        assert_eq!(unsafe { libc::dlclose(self.handle) }, 0);
    }
}

own_process! {
    fn libraries_can_come_and_go_and_are_never_mistaken_for_each_other() {
        let sampling = Sampling::new(Way::Subscriber, |builder| builder.with_flush_interval(ms(2))).install();
        let alpha = build(sampling.folder.path(), "alpha", "");
        let omega = build(sampling.folder.path(), "omega", "");

        // The loader puts the two at the same address.
        repeat_for(2 * ENOUGH, || {
            info_span!("alpha").in_scope(|| Library::open(&alpha, "alpha").call());
            info_span!("omega").in_scope(|| Library::open(&omega, "omega").call());
        });
        let stay = |path: &Path, name: &str| {
            let library = Library::open(path, name);
            // The worker learns of a library when it has samples to name.
            for _ in 0..2 {
                repeat_for(ENOUGH, || library.call());
                sampling.guard.flush().unwrap();
            }
        };
        info_span!("alpha").in_scope(|| stay(&alpha, "alpha"));
        info_span!("omega").in_scope(|| stay(&omega, "omega"));

        let finished = sampling.finish();
        for name in ["alpha", "omega"] {
            let function = format!("{name} [lib{name}.so]");
            finished.assert_found(&function, Some(name));
            assert!(finished.with(&function).iter().any(|sample| sample.has("Library::call")));
        }
    }

    fn the_callers_within_a_library_are_found() {
        let folder = tempfile::tempdir().unwrap();
        let callers = "void inner(void); void middle(void) { inner(); } void outer(void) { middle(); }";
        let library = Library::open(&build(folder.path(), "inner", callers), "outer");
        let sampling = Sampling::start();
        info_span!("work").in_scope(|| repeat_for(ENOUGH, || library.call()));
        for sample in sampling.finish().with("inner [libinner.so]") {
            let expected = ["outer [libinner.so]", "middle [libinner.so]", "inner [libinner.so]"].map(String::from);
            assert!(sample.frames.ends_with(&expected) && sample.has("Library::call") && sample.is_whole(), "{sample:#?}");
        }
    }

    fn a_library_whose_file_was_replaced_gets_no_wrong_names() {
        let sampling = Sampling::start();
        let path = build(sampling.folder.path(), "alpha", "");
        let library = Library::open(&path, "alpha");
        std::fs::rename(build(sampling.folder.path(), "omega", "void other(void) {}"), &path).unwrap();
        info_span!("work").in_scope(|| repeat_for(ENOUGH, || library.call()));
        for sample in sampling.finish().with("[libalpha.so]") {
            assert_eq!(sample.frames.last().unwrap(), "[libalpha.so]");
        }
    }
}
