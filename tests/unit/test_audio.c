/* A file's duration, as the expression `seconds` gives it, against what `audio` decodes. */
#include "support.h"

#ifdef HAVE_SNDFILE

#include "core/context.h"
#include "transform/expression/expression.h"

#include <sndfile.h>

enum { RATE = 24000, FRAMES = 30011 };

static void make_sound(shf_buf *out, int format) {
    SF_INFO info = {.samplerate = RATE, .channels = 2, .format = format};
    SNDFILE *file = sf_open("sound", SFM_WRITE, &info);
    assert_non_null(file);
    for (int i = 0; i < FRAMES; i++) {
        short frame[] = {(short)(i % 100 * 99), (short)(i % 77 * 99)};
        assert_int_equal(sf_writef_short(file, frame, 1), 1);
    }
    assert_int_equal(sf_close(file), 0);
    read_file(out, "sound");
}

/* Checks that the expression and the operation agree, and returns their number of frames. */
static int64_t frames_of(const char *data, size_t size) {
    shf_context *context = context_of("audio-damaged=keep transform=snd|audio(channels=1)");
    shf_sample *sample;
    shf_expression *expression;
    shf_decoder *decoder;
    shf_result seconds;
    OK(shf_sample_new(&sample, "k", &fault));
    OK(shf_sample_set(sample, "snd", data, size, &fault));
    OK(shf_expression_compile(&expression, "seconds(snd)", "where", context->config, &fault));
    OK(shf_expression_evaluate(&seconds, expression, sample, &fault));
    OK(shf_decoder_new(&decoder, context, &fault));
    OK(shf_decoder_apply(decoder, sample, 0, &fault));
    int64_t frames = shf_sample_value(sample, 0)->tensor->shape[0];
    assert_true(seconds.number == (double)frames / RATE);
    shf_sample_free(sample);
    shf_decoder_free(decoder);
    shf_expression_free(expression);
    shf_context_free(context);
    return frames;
}

TEST(seconds_is_the_length_of_what_audio_gives_even_after_a_cut) {
    static const int formats[] = {SF_FORMAT_WAV | SF_FORMAT_PCM_16,
                                  SF_FORMAT_FLAC | SF_FORMAT_PCM_16,
                                  SF_FORMAT_OGG | SF_FORMAT_VORBIS, SF_FORMAT_OGG | SF_FORMAT_OPUS};
    for (size_t i = 0; i < SHF_COUNT_OF(formats); i++) {
        SHF_AUTO_BUF file = {0};
        make_sound(&file, formats[i]);
        assert_int_equal(frames_of(file.data, file.size), FRAMES);
        assert_in_range(frames_of(file.data, file.size - 50), FRAMES / 2, FRAMES);
    }
}

TEST(seconds_counts_the_frames_of_a_flac_that_does_not_state_them) {
    SHF_AUTO_BUF file = {0};
    make_sound(&file, SF_FORMAT_FLAC | SF_FORMAT_PCM_16);
    memset(file.data + 22, 0, 4);
    assert_int_equal(frames_of(file.data, file.size), FRAMES);
}

TEST(seconds_counts_the_packets_of_an_mp3_that_does_not_state_them) {
    enum { PACKET = 24, PACKETS = 50 }; /* silence, at 8 kbit/s */
    static const uint8_t header[] = {0xFF, 0xF3, 0x14, 0xC4};
    char file[PACKETS][PACKET] = {{0}};
    for (size_t i = 0; i < PACKETS; i++)
        memcpy(file[i], header, sizeof header);
    assert_int_equal(frames_of((const char *)file, sizeof file), PACKETS * 576);
}

int test_audio(void) {
    const struct CMUnitTest tests[] = {
        CASE(seconds_is_the_length_of_what_audio_gives_even_after_a_cut),
        CASE(seconds_counts_the_frames_of_a_flac_that_does_not_state_them),
        CASE(seconds_counts_the_packets_of_an_mp3_that_does_not_state_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

#else

int test_audio(void) {
    fputs("The tests need libsndfile: run ./bootstrap test\n", stderr);
    return 1;
}

#endif
