//! Hugging Face's `tokenizers` behind the C interface that ../../tokenizer.cc declares.
//! No call starts a thread, prints, or lets a panic out.

use std::ffi::c_void;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use tokenizers::{
    Encoding, PostProcessor, Result, Token, Tokenizer, TruncationDirection, TruncationParams,
    truncate_encodings,
};

/// `data` is null for a text that is absent.
#[repr(C)]
pub struct Bytes {
    data: *const u8,
    size: usize,
}

#[repr(C)]
pub struct Options {
    max_tokens: usize,
    cuts_start: bool,
    lowercases: bool,
}

/// Takes a call's result. What it is given lasts only until it returns, and it must not unwind.
#[repr(C)]
pub struct Receiver {
    context: *mut c_void,
    on_error: extern "C" fn(*mut c_void, Bytes),
    on_tokens: extern "C" fn(*mut c_void, *const u32, *const u32, *const u32, usize, bool),
}

pub struct Encoder {
    tokenizer: Tokenizer,
    limit: TruncationParams,
    lowercases: bool,
}

fn special_tokens(tokenizer: &Tokenizer, is_pair: bool) -> usize {
    tokenizer.get_post_processor().map_or(0, |each| each.added_tokens(is_pair))
}

impl Encoder {
    fn new(json: &[u8], options: &Options) -> Result<Self> {
        let mut tokenizer = Tokenizer::from_bytes(json)?;
        let max_length = options.max_tokens;
        if max_length <= special_tokens(&tokenizer, false).max(special_tokens(&tokenizer, true)) {
            return Err(format!("a limit of {max_length} tokens leaves no room for text").into());
        }
        let direction = match options.cuts_start {
            true => TruncationDirection::Left,
            false => TruncationDirection::Right,
        };
        let limit = TruncationParams { max_length, direction, ..Default::default() };
        tokenizer.with_truncation(None)?.with_padding(None);
        Ok(Self { tokenizer, limit, lowercases: options.lowercases })
    }

    /// All of the text's tokens, with no special ones.
    fn read(&self, text: &str) -> Result<Encoding> {
        match self.lowercases {
            true => self.tokenizer.encode_fast(text.to_lowercase(), false),
            false => self.tokenizer.encode_fast(text, false),
        }
    }

    /// At most so many tokens, from the end that is kept.
    fn shorten(&self, tokens: &Encoding, count: usize, type_id: u32) -> Encoding {
        let (ids, count) = (tokens.get_ids(), count.min(tokens.len()));
        let kept = match self.limit.direction {
            TruncationDirection::Left => &ids[ids.len() - count..],
            TruncationDirection::Right => &ids[..count],
        };
        let token = |&id| Token::new(id, String::new(), (0, 0));
        Encoding::from_tokens(kept.iter().map(token).collect(), type_id)
    }

    /// Also tells whether the model's limit cut anything. The library's own call for a pair would
    /// join every cut piece of one text to every piece of the other, in quadratic memory.
    fn encode(&self, a: &str, b: Option<&str>, max_b_tokens: usize) -> Result<(Encoding, bool)> {
        let (first, second) = (self.read(a)?, b.map(|text| self.read(text)).transpose()?);
        let counts = (first.len(), second.as_ref().map_or(0, |each| each.len().min(max_b_tokens)));
        let max_length = self.limit.max_length - special_tokens(&self.tokenizer, b.is_some());
        // The longer text stays longer, since it gets the odd place.
        let keep = |own: usize, other| own.min(max_length + usize::from(own > other));
        let (mut first, mut second) = truncate_encodings(
            self.shorten(&first, keep(counts.0, counts.1), 0),
            second.map(|each| self.shorten(&each, keep(counts.1, counts.0), 1)),
            &TruncationParams { max_length, ..self.limit.clone() },
        )?;
        for each in std::iter::once(&mut first).chain(&mut second) {
            each.take_overflowing();
        }
        Ok((self.tokenizer.post_process(first, second, true)?, counts.0 + counts.1 > max_length))
    }
}

impl Bytes {
    unsafe fn get<'a>(&self) -> Option<&'a [u8]> {
        (!self.data.is_null()).then(|| unsafe { std::slice::from_raw_parts(self.data, self.size) })
    }
}

impl Receiver {
    fn attempt<T>(&self, work: impl FnOnce() -> Result<T>) -> Option<T> {
        // A panic's message may quote a text, and so must not reach the log.
        static SILENCE: Once = Once::new();
        SILENCE.call_once(|| panic::set_hook(Box::new(|_| {})));
        let message = match panic::catch_unwind(AssertUnwindSafe(work)) {
            Ok(Ok(result)) => return Some(result),
            Ok(Err(error)) => error.to_string(),
            Err(_) => "the tokenizer cannot handle it".to_owned(),
        };
        (self.on_error)(self.context, Bytes { data: message.as_ptr(), size: message.len() });
        None
    }
}

/// Null after an error.
///
/// # Safety
/// `json` must be readable.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn OctavoNewEncoder(
    json: Bytes,
    options: &Options,
    receiver: &Receiver,
) -> Option<Box<Encoder>> {
    tokenizers::parallelism::set_parallelism(false);
    let json = unsafe { json.get() }.unwrap_or_default();
    receiver.attempt(|| Encoder::new(json, options).map(Box::new))
}

#[unsafe(no_mangle)]
pub extern "C" fn OctavoDeleteEncoder(_encoder: Option<Box<Encoder>>) {}

/// Thread-safe.
///
/// # Safety
/// Both texts must be readable.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn OctavoEncode(
    encoder: &Encoder,
    first: Bytes,
    second: Bytes,
    max_second_tokens: usize,
    receiver: &Receiver,
) {
    let (first, second) = unsafe { (first.get().unwrap_or_default(), second.get()) };
    let encode = || {
        let second = second.map(str::from_utf8).transpose()?;
        encoder.encode(str::from_utf8(first)?, second, max_second_tokens)
    };
    if let Some((tokens, is_cut)) = receiver.attempt(encode) {
        let (ids, types) = (tokens.get_ids().as_ptr(), tokens.get_type_ids().as_ptr());
        let special = tokens.get_special_tokens_mask().as_ptr();
        (receiver.on_tokens)(receiver.context, ids, types, special, tokens.len(), is_cut);
    }
}
