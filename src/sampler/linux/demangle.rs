//! Turns a symbol into the name that a programmer would use for its function.
//!
//! Hashes, generic arguments and closures are left out. So all copies of a generic function have one name, and the body
//! of an `async fn` has the name of that function. Both of Rust's mangling schemes give the same result for most names.

use crate::record::FieldWriter;

/// A name is cut to this many bytes, so that a sample with the most frames still fits into one label of a capture.
const MAX_NAME_BYTES: usize = 200;

pub(crate) fn function_name(symbol: &str) -> String {
    let name = match rustc_demangle::try_demangle(symbol) {
        Ok(demangled) => tidy(&format!("{demangled:#}")),
        // A C compiler adds endings such as `.cold` and `.constprop.0` to the parts and copies of a function.
        Err(_) => symbol.split_once('.').map_or(symbol, |(function, _)| function).to_owned(),
    };
    FieldWriter::shorten(&name, MAX_NAME_BYTES).to_owned()
}

fn tidy(demangled: &str) -> String {
    let name = without_arguments_and_closures(demangled);
    // The newer scheme writes a method of a type as `<path::Type>::method`.
    if let Some((owner, rest)) = name.strip_prefix('<').and_then(|name| name.split_once('>'))
        && owner.contains("::")
        && !owner.contains([' ', '<'])
    {
        return format!("{owner}{rest}");
    }
    name
}

fn without_arguments_and_closures(demangled: &str) -> String {
    let mut name = String::with_capacity(demangled.len());
    let mut rest = demangled;
    while let Some(letter) = rest.chars().next() {
        let follows_word = name.ends_with(|last: char| last.is_alphanumeric() || last == '_');
        if letter == '<' && follows_word {
            rest = after_brackets(rest);
        } else if rest.starts_with("::{") || (rest.starts_with("::<") && !rest.starts_with("::<impl ")) {
            rest = after_brackets(&rest["::".len()..]);
        } else if letter == '{' {
            rest = after_brackets(rest);
        } else {
            name.push(letter);
            rest = &rest[letter.len_utf8()..];
        }
    }
    name
}

/// Returns what follows the bracket that closes the one at the start of `text`.
fn after_brackets(text: &str) -> &str {
    let mut depth = 0_usize;
    for (index, letter) in text.char_indices() {
        match letter {
            '<' | '{' => depth += 1,
            // The arrow of a function's type closes nothing. The older scheme writes it as `.>`.
            '>' if text[..index].ends_with(['-', '.']) => {}
            '>' | '}' => depth -= 1,
            _ => {}
        }
        if depth == 0 {
            return &text[index + 1..];
        }
    }
    ""
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn symbols_lose_their_hashes_and_endings() {
        let closure = "_ZN4shop6render28_$u7b$$u7b$closure$u7d$$u7d$17h0123456789abcdefE.llvm.123";
        assert_eq!(function_name(closure), "shop::render");
        assert_eq!(function_name("_RNvCs1234_4shop6render"), "shop::render");
        assert_eq!(function_name("sqlite3VdbeExec.cold"), "sqlite3VdbeExec");
        assert_eq!(function_name(&"é".repeat(500)), "é".repeat(100));
    }

    #[test]
    fn names_lose_their_generic_arguments_and_closures() {
        for (demangled, name) in [
            ("shop::render::{{closure}}::{{closure}}", "shop::render"),
            ("shop::render::<u8>::{closure#0}::inner", "shop::render::inner"),
            ("alloc::vec::Vec<T,A>::push", "alloc::vec::Vec::push"),
            ("<alloc::vec::Vec<fn() -> u8>>::push", "alloc::vec::Vec::push"),
            ("<shop::Id<T> as core::ops::Add<u8>>::add", "<shop::Id as core::ops::Add>::add"),
            ("core::slice::<impl [T]>::sort", "core::slice::<impl [T]>::sort"),
            ("<[u8]>::sort", "<[u8]>::sort"),
            ("core::ops::FnOnce::call_once{{vtable.shim}}", "core::ops::FnOnce::call_once"),
            ("core::ptr::drop_in_place<shop::Order<fn() .> u8>>", "core::ptr::drop_in_place"),
        ] {
            assert_eq!(tidy(demangled), name);
        }
    }
}
